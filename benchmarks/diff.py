"""Compare two large files, against a hand-written DuckDB query.

    python benchmarks/diff.py [--rows 5000000] [--formats parquet,csv,jsonl] [--no-key]

One price in 100 changes, and one row in 1,000 is removed or added. Each side runs in a process of its own.
The goal: at most twice the query's time, in under 1 GB.
"""

import argparse
import json
import sys

from measuring import duration, python, require, row, scratch, table

ROWS = """
SELECT 'https://shop.example/product/' || i AS url, 'Product number ' || (i * 7919 % 1000003) AS name,
       ((i * 31 % 9973) + {rise}) / 100 AS price, i % 500 AS stock, i % 3 = 0 AS on_sale
FROM range({rows}) AS numbers(i) WHERE {kept}
"""
BY_KEY = """
SELECT count(*) FILTER (a.url IS NULL), count(*) FILTER (b.url IS NULL),
       count(*) FILTER (a.url = b.url AND (a.name IS DISTINCT FROM b.name OR a.price IS DISTINCT FROM b.price
                        OR a.stock IS DISTINCT FROM b.stock OR a.on_sale IS DISTINCT FROM b.on_sale))
FROM '{old}' AS a FULL JOIN '{new}' AS b ON a.url = b.url
"""
AS_WHOLES = """
SELECT (SELECT count(*) FROM (FROM '{new}' EXCEPT ALL FROM '{old}')),
       (SELECT count(*) FROM (FROM '{old}' EXCEPT ALL FROM '{new}')), 0
"""


def make(old, new, rows):
    import duckdb

    before = ROWS.format(rows=rows, rise=0, kept="true")
    after = ROWS.format(rows=int(rows) * 1001 // 1000, rise="(i % 100 = 1)::INT", kept="i % 1000 <> 7")
    duckdb.execute(f"COPY ({before}) TO '{old}'; COPY ({after}) TO '{new}'")


def by_hand(old, new, key):
    import duckdb

    duckdb.execute("SET enable_progress_bar = false")
    return duckdb.execute((BY_KEY if key else AS_WHOLES).format(old=old, new=new)).fetchone()


def by_tidewheel(old, new, key):
    import tidewheel as tw
    from tidewheel.operations.diffs import compare

    diff = compare([tw.LocalTarget(old)], [tw.LocalTarget(new)], key)
    return diff.added, diff.removed, diff.changed


def cost_of(function, *arguments):
    return python(__file__, "do", function, *arguments)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", default="5000000")
    parser.add_argument("--formats", default="parquet,csv,jsonl")
    parser.add_argument("--no-key", action="store_true")
    options = parser.parse_args()
    table("Format", "tidewheel", "By hand", "Ratio", "tidewheel's peak memory")
    for format in options.formats.split(","):
        with scratch() as folder:
            files = f"{folder}/old.{format}", f"{folder}/new.{format}"
            cost_of("make", *files, options.rows)
            key = "" if options.no_key else "url"
            theirs, ours = cost_of("by_hand", *files, key), cost_of("by_tidewheel", *files, key)
        require(ours.output == theirs.output, f"{ours.output} in place of {theirs.output}")
        times = duration(ours.cpu), duration(theirs.cpu), f"{ours.cpu / theirs.cpu:.1f}"
        row(format, *times, f"{ours.megabytes:.0f} MB")


if __name__ == "__main__":
    if sys.argv[1:2] == ["do"]:
        print(json.dumps(globals()[sys.argv[2]](*sys.argv[3:])))
    else:
        main()
