"""MapReduce as a whole command, against a plain Python loop in the same run. It needs Linux and 3 GB of disk.

python benchmarks/mapreduce.py [--lines 3000000] [--repeats 3] [--skip scale] [--skip spark]

The exit status is 1 if a result is wrong or a target is missed.
"""

import argparse
import filecmp
import importlib.util
import os
import random
import shutil
import sys
import threading
from contextlib import suppress
from functools import partial
from pathlib import Path

from measuring import best, duration, in_turns, python, row, scratch, table

ARTISTS = 62_000
DAYS = [f"2024-09-{day:02}" for day in range(2, 9)]
GROWTH = 10
MOST_GROWTH = 12
MOST_MEGABYTES = 1000

LOOP = """
import glob
from collections import defaultdict

groups = defaultdict(list)
for path in sorted(glob.glob("streams/*/*")):
    with open(path, encoding="utf-8") as file:
        for line in file:
            timestamp, artist, track = line.split()
            groups[artist].append({value})
with open("loop.out", "w", encoding="utf-8") as file:
    for artist in sorted(groups):
        file.write(f"{{artist}}\\t{{sum(groups[artist])}}\\n")
"""

JOB = """
import tidewheel as tw

class Streams(tw.StaticFile):
    @property
    def data_file(self):
        return f"streams/{{self.date_str}}"

class CountsWeek(tw.TaskWeekHadoop):
    def requires(self):
        return [Streams(day) for day in self.days_in_week]

    def mapper(self, line):
        timestamp, artist, track = line.split()
        yield {key}, {value}

    def reducer(self, key, values):
        yield key, sum(values)
"""

# The mapper's key and value. Timestamps are distinct; reversed, they are also in no order.
COUNT = ("artist", "1")
SUM = ("artist", "len(track)")
DISTINCT = ("timestamp[::-1]", "1")
SHAPES = {
    "62,000 keys": COUNT,
    "Every key distinct": DISTINCT,
    "One key has half the records": ('(artist if track[-1] < "5" else "all")', "len(track)"),
}
OUTPUT = Path("data", DAYS[0], "counts_week.json", "part-00000")
FIRST_TIMESTAMP = 1_700_000_000


def write_streams(lines, copies=1, popular=True):
    """Each day is a folder with a file for each copy. Copies differ only in their timestamps.

    With `popular`, plays follow Zipf's law. That keeps the loop's dict in the cache, so it is harder to beat.
    """
    chance = random.Random(1)
    artists, tracks = [f"artist{n}" for n in range(ARTISTS)], [f"t{n}" for n in range(50_000)]
    weights = [1 / rank for rank in range(1, ARTISTS + 1)] if popular else None
    shutil.rmtree("streams", ignore_errors=True)
    timestamp = FIRST_TIMESTAMP
    for number, day in enumerate(DAYS):
        count = lines * (number + 1) // len(DAYS) - lines * number // len(DAYS)
        plays = zip(chance.choices(artists, weights, k=count), chance.choices(tracks, k=count), strict=True)
        template = "".join(f"%d {artist} {track}\n" for artist, track in plays)
        Path("streams", day).mkdir(parents=True)
        for copy in range(copies):
            Path("streams", day, f"part-{copy}").write_text(
                template % tuple(range(timestamp, timestamp + count))
            )
            timestamp += count


def memory_of(pid):
    """The resident bytes of a process and all below it. Shared pages count in each."""
    with suppress(OSError):
        own = int(Path(f"/proc/{pid}/statm").read_text().split()[1]) * os.sysconf("SC_PAGE_SIZE")
        lists = Path(f"/proc/{pid}/task").glob("*/children")
        return own + sum(memory_of(child) for children in lists for child in children.read_text().split())
    return 0


def measure(*arguments, **variables):
    """What a Python command costs, with the peak of all its processes together."""
    samples, done = [0], threading.Event()

    def sample(pid):
        while not done.wait(0.1):
            samples.append(memory_of(pid))

    def watch(pid):
        threading.Thread(target=sample, args=[pid], daemon=True).start()

    cost = python(*arguments, variables=variables, watch=watch)
    done.set()
    return cost._replace(megabytes=max(samples) / 1e6)


def run_loop(pair):
    return measure("-c", LOOP.format(value=pair[1]))


def run_job(pair, engine="embedded"):
    for folder in ("data", ".tidewheel", "__pycache__"):
        shutil.rmtree(folder, ignore_errors=True)
    Path("job.py").write_text(JOB.format(key=pair[0], value=pair[1]))
    command = ("-m", "tidewheel", "run", "CountsWeek", "--module", "job", "--date", DAYS[0])
    return measure(*command, TIDEWHEEL_MAPREDUCE__ENGINE=engine, SPARK_LOCAL_IP="127.0.0.1")


def totals(path):
    """The number of records and the sum of their values. The keys must ascend."""
    records, total, previous = 0, 0, b""
    with open(path, "rb") as file:
        for line in file:
            key, _, value = line.partition(b"\t")
            if key <= previous:
                sys.exit(f"{path}: the key {key} is out of order or repeated.")
            records, total, previous = records + 1, total + int(value), key
    return records, total


def show(name, loop, job):
    row(name, duration(loop.seconds), duration(job.seconds), f"{loop.seconds / job.seconds:.1f}")


def against_the_loop(name, pair, repeats, with_spark=False):
    """Yields the misses. The best of several runs counts, and the two sides take turns."""
    loop, job = map(best, in_turns(repeats, partial(run_loop, pair), partial(run_job, pair)))
    show(name, loop, job)
    if not filecmp.cmp("loop.out", OUTPUT, shallow=False):
        yield f"{name}: the embedded engine's result is wrong"
    if pair is COUNT and job.seconds > loop.seconds:
        yield f"{name}: the embedded engine is slower than the loop"
    if with_spark:
        spark = run_job(pair, "local[*]")
        show(f"{name}, on Spark's `local[*]`", loop, spark)
        if not filecmp.cmp("loop.out", OUTPUT, shallow=False):
            yield f"{name}: Spark's result is wrong"


def at_scale(lines):
    """Yields the misses."""
    at_first = {name: (run_job(pair), totals(OUTPUT)) for name, pair in SHAPES.items()}
    write_streams(lines, GROWTH)
    table("At ten times the input", "Time", "Growth", "All processes' peak")
    for name, pair in SHAPES.items():
        small, (keys, total) = at_first[name]
        large = run_job(pair)
        row(
            name, duration(large.seconds), f"{large.seconds / small.seconds:.1f}", f"{large.megabytes:.0f} MB"
        )
        if totals(OUTPUT) != (lines * GROWTH if pair is DISTINCT else keys, total * GROWTH):
            yield f"{name}: the result is wrong"
        if large.seconds > small.seconds * MOST_GROWTH:
            yield f"{name}: time grew more than {MOST_GROWTH} times"
        if large.megabytes >= MOST_MEGABYTES:
            yield f"{name}: memory reached 1 GB"


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--lines", type=int, default=3_000_000)
    parser.add_argument("--repeats", type=int, default=3)
    parser.add_argument("--skip", action="append", choices=["scale", "spark"], default=[])
    options = parser.parse_args()
    with_spark = "spark" not in options.skip
    if with_spark and not (importlib.util.find_spec("pyspark") and shutil.which("java")):
        sys.exit("Spark needs pyspark and Java. Install them, or pass --skip spark.")
    with scratch() as folder:
        os.chdir(folder)
        write_streams(options.lines, popular=False)
        size = sum(path.stat().st_size for path in Path("streams").glob("*/*"))
        table(f"{options.lines:,} lines, {size / 1e6:.0f} MB", "Loop", "tidewheel", "Times as fast")
        misses = [*against_the_loop("Count, keys spread evenly", COUNT, options.repeats)]
        write_streams(options.lines)
        misses += against_the_loop("Count, Zipf keys", COUNT, options.repeats, with_spark)
        misses += against_the_loop("Sum, Zipf keys", SUM, options.repeats)
        if "scale" not in options.skip:
            misses += at_scale(options.lines)
    sys.exit("\n".join(misses) or None)


if __name__ == "__main__":
    main()
