"""`status` over ten years of three daily tasks, against a run that finds nothing to do. Both are whole commands.

python benchmarks/status.py [--repeats 5]

The exit status is 1 if a result is wrong or a target is missed.
"""

import argparse
import json
import sys
from functools import partial

from measuring import best, in_turns, require, row, scratch, table, tidewheel

DAYS = 3653
DECADE = ("--from", "2015-01-01", "--to", "2024-12-31")
MONTH = ("--from", "2024-12-01", "--to", "2024-12-31")
FIRST_MONTH = ("--from", "2015-01-01", "--to", "2015-01-31")
MOST_RATIO = 1.5

PIPELINE = """
import tidewheel as tw

class Fetch(tw.TaskDay):
    def run(self):
        self.output().write_json({"sold": self.period.start.day})

@tw.requires(Fetch)
class Parse(tw.TaskDay):
    def run(self):
        self.output().write_json([self.input().read_json()["sold"]])

class Total(tw.TaskDay):
    first_period = "2015-01-01"

    def requires(self):
        return self.clone(Parse), self.pre_task_by_self

    def run(self):
        sold, before = self.input()
        self.output().write_json([sold.read_json()[0] + (0 if self.is_reach_the_edge else before.read_json()[0])])
"""


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--repeats", type=int, default=5)
    repeats = parser.parse_args().repeats
    commands = (("run", "Total", *DECADE), *(("status", *days) for days in (DECADE, FIRST_MONTH, MONTH)))
    with scratch() as folder:
        (folder / "pipeline.py").write_text(PIPELINE)
        (folder / "tidewheel.toml").write_text('module = "pipeline"\ntimezone = "Europe/Berlin"\n')
        for _ in range(2):  # the second run settles the stat cache
            tidewheel("run", "Total", *DECADE, folder=folder)
        rows = json.loads(tidewheel("status", *DECADE, "--json", folder=folder).output)["rows"]
        require([one["counts"] for one in rows] == [{"done": DAYS}] * 3, rows)
        costs = in_turns(repeats, *(partial(tidewheel, *words, folder=folder) for words in commands))
    run, decade, first, last = map(best, costs)
    table("`status` of", "Wall, CPU", "Its peer", "Wall, CPU", "Ratio", "Goal")
    row("Ten years", decade, "A no-op run", run, decade.over(run), MOST_RATIO)
    row("The last month", last, "The first month", first, last.over(first), MOST_RATIO)
    return int(max(decade.seconds / run.seconds, last.seconds / first.seconds) > MOST_RATIO)


if __name__ == "__main__":
    sys.exit(main())
