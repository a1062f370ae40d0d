"""`MongoImportTask` beside a loop of `json.loads` and PyMongo's `insert_many`, as whole processes.

Run `python benchmarks/mongo.py`. It starts its own server (see .ci/install/mongodb.sh). Where that is
emulated it dominates the wall time, so the client's CPU time is given too.
"""

import argparse
import json
import sys
from contextlib import chdir
from pathlib import Path

import pymongo
from measuring import python, row, scratch, table

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))
from support.databases import mongo_server

OURS = """
import os, tidewheel as tw

class Lines(tw.ExternalTask):
    def output(self):
        return tw.LocalTarget("in.jsonl")

class Load(tw.MongoImportTask):
    source_task = Lines
    mongodb_connection = os.environ["STORE_URL"]
    database_name = "benchmark"
    collection_name = "loaded"

assert tw.build([Load("2024-01-01")], log_level="ERROR")
"""
PEER = """
import itertools, json, os, pymongo

collection = pymongo.MongoClient(os.environ["STORE_URL"]).benchmark.loaded
with open("in.jsonl") as file:
    while batch := [json.loads(line) for line in itertools.islice(file, 1000)]:
        collection.insert_many(batch)
"""


def load(program, url, rows, columns):
    kinds = [int, "Product {}".format, lambda n: n * 37 / 100, lambda n: f"2026-11-{n % 28 + 1:02}"]
    with scratch() as folder, chdir(folder), pymongo.MongoClient(url) as client:
        Path("load.py").write_text(program)
        with open("in.jsonl", "w") as file:
            for n in range(rows):
                print(json.dumps({f"column_{c}": kinds[c % 4](n) for c in range(columns)}), file=file)
        cost = python("load.py", variables={"STORE_URL": url})
        assert client.benchmark.loaded.estimated_document_count() == rows
        client.drop_database("benchmark")
    return cost


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=100_000)
    rows = parser.parse_args().rows
    table("Documents", "tidewheel: wall, CPU, peak", "`insert_many`", "Share: wall, CPU")
    with scratch() as folder, mongo_server(folder) as url:
        load(OURS, url, 2000, 4)  # an emulator translates the server's code on first use
        for count, columns in [(rows // 10, 4), (rows, 4), (rows // 10, 100)]:
            ours, peer = (load(program, url, count, columns) for program in (OURS, PEER))
            figures = (f"{cost}, {cost.megabytes:.0f} MB" for cost in (ours, peer))
            row(f"{count:,} of {columns} fields", *figures, ours.over(peer))


if __name__ == "__main__":
    main()
