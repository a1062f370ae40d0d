"""Record files, beside the loops that one would write with the standard library.

Run `python benchmarks/records.py`. Each contender is a whole process, timed by the CPU that it takes, and
must write the same bytes as the other. It exits with 1 if a goal is missed.
"""

import argparse
import csv
import filecmp
import random
import sys
from contextlib import chdir
from functools import partial

from measuring import best, duration, in_turns, python, require, row, scratch, table

CSV_OURS = """
import tidewheel as tw
tw.LocalTarget("ours").write_csv(tw.LocalTarget("in.csv").read_csv())
"""
CSV_PEER = """
import csv
with open("in.csv", newline="") as file:
    rows = list(csv.DictReader(file))
with open("peer", "w", newline="") as file:
    writer = csv.DictWriter(file, list(rows[0]), lineterminator="\\n")
    writer.writeheader()
    writer.writerows(rows)
"""
# A thousand rows many times over, so that making them is not what is timed.
VALUES = """
kinds = [lambda n: n, lambda n: f"Product {{n}}", lambda n: n * 37 / 100, lambda n: f"2026-11-{{n % 28 + 1:02}}"]
rows = [{{f"column_{{c}}": kinds[c % 4](n + c) for c in range({columns})}} for n in range(1000)] * {thousands}
"""
JSON_OURS = """
import tidewheel as tw
tw.LocalTarget("ours").write_jsonl(rows)
read = tw.LocalTarget("ours").read_jsonl()
assert len(read) == len(rows) and read[-1000:] == rows[-1000:]
"""
JSON_PEER = """
import json
with open("peer", "w") as file:
    for row in rows:
        file.write(json.dumps(row) + "\\n")
with open("peer") as file:
    read = [json.loads(line) for line in file]
assert len(read) == len(rows) and read[-1000:] == rows[-1000:]
"""


def write_input(rows, columns, name):
    rng = random.Random(1)
    kinds = [
        str,
        name.format,
        lambda n: rng.randrange(-999, 99999) / 100,
        lambda n: f"2026-11-{n % 28 + 1:02}",
    ]
    with open("in.csv", "w", newline="") as file:
        writer = csv.writer(file, lineterminator="\n")
        writer.writerow(f"column_{c}" for c in range(columns))
        writer.writerows([kinds[c % 4](n) for c in range(columns)] for n in range(rows))


def compare(work, ours, peer, goal, rounds):
    programs = (partial(python, "-c", program, variables={"PYTHONUTF8": "1"}) for program in (ours, peer))
    own, theirs = (best(costs).cpu for costs in in_turns(rounds, *programs))
    require(filecmp.cmp("ours", "peer", shallow=False), f"{work}: the files differ")
    row(work, duration(own), duration(theirs), f"{own / theirs:.2f}", goal)
    return own / theirs <= goal


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--cells", type=int, default=2_000_000)
    parser.add_argument("--rounds", type=int, default=3)
    options = parser.parse_args()
    table("Work", "tidewheel", "Standard library", "Share", "Goal")
    met = []
    with scratch() as folder, chdir(folder):
        for columns, name in [(4, "Product {}"), (4, "Tea, loose {}"), (100, "Product {}")]:
            rows = options.cells // columns
            write_input(rows, columns, name)
            work = f"CSV, {rows:,} rows of {columns}{', one quoted' if ',' in name else ''}"
            met.append(compare(work, CSV_OURS, CSV_PEER, 1, options.rounds))
        for columns in (4, 100):
            rows = options.cells // columns
            values = VALUES.format(columns=columns, thousands=rows // 1000)
            work = f"JSON Lines, {rows:,} rows of {columns}"
            met.append(compare(work, values + JSON_OURS, values + JSON_PEER, 0.5, options.rounds))
    return not all(met)


if __name__ == "__main__":
    sys.exit(main())
