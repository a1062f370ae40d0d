"""A CSV file into each SQL database: `tidewheel run` beside the database's own loader, as whole processes.

Run `python benchmarks/loads.py`. It starts its own servers (see .ci/install/databases.sh), prints the table of
docs/benchmarks.md, and exits with 1 if narrow rows take PostgreSQL over three times as long as with psql,
or if any load takes a fifth more memory than with a tenth of its rows.
"""

import argparse
import random
import shutil
import sys
from contextlib import ExitStack
from functools import partial
from pathlib import Path

from measuring import BIN, best, duration, in_turns, measure, require, row, scratch, table

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))
from support.databases import PASSWORD, mariadb_server
from support.postgres import postgres_server
from support.sql import Database

GOAL = 3
MOST_GROWTH = 1.2
DAY = "2026-11-03"
TITLES = {
    "postgres": "PostgreSQL, `psql \\copy`",
    "mariadb": "MariaDB, `LOAD DATA`",
    "sqlite": "SQLite, `.import`",
}
MAKERS = {
    "TEXT": lambda rng: f"item {rng.randrange(10**6)}",
    "BIGINT": lambda rng: rng.randrange(10**6),
    "DOUBLE PRECISION": lambda rng: rng.randrange(10**6) / 100,
}
PIPELINE = """
import os
import tidewheel as tw

class Source(tw.ExternalTask):
    def output(self):
        return tw.LocalTarget("../rows.csv")

class Load(tw.CopyToTable, tw.TaskDay):
    url, table, partition = os.environ["STORE_URL"], "prices", "day"

    def requires(self):
        return Source()
"""


def write_rows(path, rows, types):
    rng = random.Random(1)
    lines = [",".join([DAY, *(str(MAKERS[kind](rng)) for kind in types)]) + "\n" for _ in range(10_000)]
    with open(path, "w") as file:
        file.write(",".join(["day", *(f"c{n}" for n in range(len(types)))]) + "\n")
        for start in range(0, rows, len(lines)):
            file.writelines(lines[: rows - start])


def own_loader(db):
    url = db.engine.url
    if db.kind == "postgres":
        return ["psql", "-X", db.url, "-c", "\\copy prices FROM '../rows.csv' CSV HEADER"]
    if db.kind == "sqlite":
        return ["sqlite3", url.database, ".import --csv --skip 1 ../rows.csv prices"]
    statement = (
        "LOAD DATA LOCAL INFILE '../rows.csv' INTO TABLE prices FIELDS TERMINATED BY ',' IGNORE 1 LINES"
    )
    login = [f"-h{url.host}", f"-P{url.port}", f"-u{url.username}", f"-p{PASSWORD}"]
    return ["mariadb", "--no-defaults", *login, "--local-infile", url.database, "-e", statement]


def load(db, folder, rows, types, ours):
    """The cost of a first load into a new table that has an index on its partition."""
    for name in db.tables():
        db.run(f"DROP TABLE {name}")
    db.run(f"CREATE TABLE prices (day DATE, {', '.join(f'c{n} {kind}' for n, kind in enumerate(types))})")
    db.run("CREATE INDEX by_day ON prices (day)")
    project = folder / "project"
    shutil.rmtree(project, ignore_errors=True)
    project.mkdir()
    (project / "pipeline.py").write_text(PIPELINE)
    run = [BIN / "tidewheel", "run", "Load", "--module", "pipeline", "--date", DAY]
    variables = {"STORE_URL": db.url, "TIDEWHEEL_NOW": "2026-12-01T00:00Z"}
    cost = measure(run if ours else own_loader(db), project, variables)
    require(db.count() == rows, f"{db.count():,} rows in place of {rows:,}")
    return cost


def start(kind, folder, servers):
    if kind == "postgres":
        server = servers.enter_context(postgres_server())
        return Database(server.url(servers.enter_context(server.database())), kind)
    if kind == "sqlite":
        return Database(f"sqlite:///{folder}/shop.db", kind)
    url = servers.enter_context(mariadb_server(folder, log_megabytes=96))
    Database(url).run("CREATE DATABASE shop")
    return Database(f"{url}/shop", kind)


def compare(db, folder, rows, types, rounds):
    write_rows(folder / "rows.csv", rows // 10, types)
    small = load(db, folder, rows // 10, types, ours=True)
    write_rows(folder / "rows.csv", rows, types)
    loaders = (partial(load, db, folder, rows, types, ours) for ours in (True, False))
    ours, theirs = map(best, in_turns(rounds, *loaders))
    ratio = ours.seconds / theirs.seconds
    times = duration(ours.seconds), duration(theirs.seconds), f"{ratio:.1f}"
    peaks = (f"{cost.megabytes:.0f} MB" for cost in (ours, small))
    row(TITLES[db.kind], f"{rows:,} of {len(types) + 1} columns", *times, *peaks)
    return ratio, ours.megabytes / small.megabytes


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("databases", nargs="*", default=list(TITLES), help=", ".join(TITLES))
    parser.add_argument("--rows", type=int, default=500_000)
    parser.add_argument("--rounds", type=int, default=3)
    arguments = parser.parse_args()
    peaks = "Peak memory", "With a tenth of the rows"
    table("Database and its loader", "Rows", "tidewheel", "The loader", "Ratio", *peaks)
    is_missed = False
    for kind in arguments.databases:
        with ExitStack() as servers:
            folder = servers.enter_context(scratch())
            db = start(kind, folder, servers)
            ratio, growth = compare(db, folder, arguments.rows, list(MAKERS), arguments.rounds)
            _, wide_growth = compare(db, folder, arguments.rows // 10, list(MAKERS) * 13, arguments.rounds)
            is_missed |= (kind == "postgres" and ratio > GOAL) or max(growth, wide_growth) > MOST_GROWTH
    return is_missed


if __name__ == "__main__":
    sys.exit(main())
