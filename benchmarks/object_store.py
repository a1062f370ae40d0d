"""A run that has nothing to do over 1,000 objects in Ceph, against as many exists() calls in turn.

Run `python benchmarks/object_store.py`. It starts its own server (see .ci/install/file-stores.sh), and
exits with 1 unless the run is at least five times faster.
"""

import argparse
import os
import sys
from contextlib import chdir
from datetime import date, timedelta
from functools import partial
from pathlib import Path

import fsspec
from measuring import duration, in_turns, row, scratch, seconds_of, table

import tidewheel as tw

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))
from support.ceph import running_ceph, s3_environment

GOAL = 5


class Daily(tw.Task):
    day = tw.DateParameter()

    def output(self):
        return tw.S3Target(f"s3://benchmark/data/{self.day}/daily.json")

    def run(self):
        self.output().write_json({"day": str(self.day)})


def compare(objects, rounds):
    client = fsspec.filesystem("s3", use_listings_cache=False)
    client.mkdir("benchmark")
    days = [date(2020, 1, 1) + timedelta(number) for number in range(objects)]
    urls = [Daily(day).output().path for day in days]

    def build():
        return tw.build([Daily(day) for day in days], detailed_summary=True, log_level="ERROR")

    def no_op():
        result = build()
        assert len(result.fresh) == objects and not result.ran

    def in_turn():
        assert all(client.exists(url) for url in urls)

    assert len(build().ran) == objects
    return map(min, in_turns(rounds, partial(seconds_of, no_op), partial(seconds_of, in_turn)))


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--objects", type=int, default=1000)
    parser.add_argument("--rounds", type=int, default=3)
    arguments = parser.parse_args()
    with scratch() as folder, chdir(folder), running_ceph(folder) as endpoint:
        for name in [name for name in os.environ if name.startswith("AWS_")]:
            del os.environ[name]
        os.environ.update(s3_environment(endpoint))
        ours, theirs = compare(arguments.objects, arguments.rounds)
    table("Objects, each in its own folder", "A no-op", "`exists()` in turn", "Times as fast", "Goal")
    row(f"{arguments.objects:,}", duration(ours), duration(theirs), f"{theirs / ours:.1f}", GOAL)
    return theirs / ours < GOAL


if __name__ == "__main__":
    sys.exit(main())
