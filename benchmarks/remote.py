"""Work that involves a server: the ledger in PostgreSQL, outputs in S3, tasks on Dask; and a ledger's migration.

    python benchmarks/remote.py [--rounds 2] [postgres] [s3] [dask] [migration]

It starts its own servers on loopback (see .ci/install/). Each figure is the wall and CPU time of a whole process,
the best of the rounds. Requests are counted by a relay, in a further round that is not timed.
"""

import argparse
import os
import re
import shutil
import sqlite3
import sys
from contextlib import ExitStack, closing, contextmanager
from functools import partial
from itertools import count
from pathlib import Path

import psutil
from measuring import WORKLOADS, best, in_turns, python, require, row, scratch, table, tidewheel

TESTS = Path(__file__).parents[1] / "tests"
sys.path.insert(0, str(TESTS))
from support.ceph import running_ceph, s3_environment  # noqa: E402
from support.postgres import postgres_server  # noqa: E402
from support.project import wait_until  # noqa: E402
from support.relay import Relay  # noqa: E402
from support.servers import free_port, serving  # noqa: E402

LEDGER_TASKS, S3_TASKS = 3000, 120
DASK_CASES = ((2000, 0.0), (200, 0.05))
DASK_WORKERS, DASK_THREADS = 2, 2
HTTP_REQUEST = re.compile(rb"(GET|PUT|HEAD|POST|DELETE) \S+ HTTP/")
_names = (f"case_{number}" for number in count())


@contextmanager
def project(workload):
    with scratch() as folder:
        shutil.copy(workload, folder)
        (folder / "tidewheel.toml").write_text(f'module = "{workload.stem}"\n')
        yield folder


def run(folder, variables, ran, *words):
    cost = tidewheel("run", *words, folder=folder, variables=variables)
    said = re.match(r"Ran (nothing|[\d,]+)", cost.output)
    require(said and said[1].replace(",", "") == str(ran or "nothing"), f"not {ran} tasks ran: {cost.output}")
    return cost


@contextmanager
def counting(port, is_request):
    """Gives the relay's port, and a function that tells how many requests have come since it was last called."""
    requests = []

    def take():
        number = sum(requests)
        requests.clear()
        return number

    with Relay(port) as relay:
        relay.on_request = lambda data: requests.append(bool(is_request(data)))
        yield relay.port, take


def best_of_each(rounds):
    return [best(costs) for costs in zip(*rounds, strict=True)]


# The ledger in PostgreSQL


def chains(url=None, note=lambda cost: cost):
    variables = {"TASKS": str(LEDGER_TASKS)}
    if url:
        variables |= {"TIDEWHEEL_LEDGER": url, "TIDEWHEEL_LEDGER_SCHEMA": next(_names)}
    with project(WORKLOADS / "for_tidewheel.py") as folder:
        costs = [note(run(folder, variables, ran, "Chains")) for ran in (LEDGER_TASKS, 0)]
        require(len(os.listdir(folder / "out")) == LEDGER_TASKS, "outputs are missing")
    return costs


def postgres(rounds):
    with postgres_server() as server, server.database() as name:
        url = server.url(name)
        with counting(server.port, bool) as (port, take):
            requests = chains(url.replace(f":{server.port}/", f":{port}/"), lambda _: take())
        on_disk, on_server = map(best_of_each, in_turns(rounds, chains, partial(chains, url)))
    table(f"{LEDGER_TASKS:,} tiny tasks (wall, CPU)", "SQLite", "PostgreSQL", "Ratio", "Requests")
    for case, sqlite, ours, number in zip(("build", "no-op"), on_disk, on_server, requests, strict=True):
        row(case, sqlite, ours, ours.over(sqlite), number)


# Outputs in S3

S3_CASES = (("build", 1, S3_TASKS), ("no-op", 1, 0), ("rebuild", 2, S3_TASKS // 2))


def on_s3(contender, client, endpoint, note=lambda cost: cost):
    prefix, costs = next(_names), []
    variables = s3_environment(endpoint) | {"PREFIX": prefix, "TASKS": str(S3_TASKS)}
    with project(WORKLOADS / f"remote/s3_{contender}.py") as folder:
        for case, factor, ran in S3_CASES:
            if contender == "tidewheel":
                cost = run(folder, variables, ran, "All", "--Fix-factor", factor)
            else:
                cost = python(f"s3_{contender}.py", case, factor, folder=folder, variables=variables)
            costs.append(note(cost))
            listed = client.list_objects_v2(Bucket="benchmark", Prefix=f"{prefix}/")["Contents"]
            sizes = {item["Key"]: item["Size"] for item in listed}
            expected = {
                f"{prefix}/{n}/{step}.txt": len(f"the page of day {n};") * times
                for n in range(S3_TASKS // 2)
                for step, times in (("fetch", 1), ("parse", factor))
            }
            require(sizes == expected, f"{contender} left other objects after its {case}")
    return costs


def s3(rounds):
    import boto3

    contenders = ("tidewheel", "bare", "luigi")
    with scratch() as folder, running_ceph(folder) as endpoint:
        os.environ.update(s3_environment(endpoint))
        client = boto3.client("s3")
        client.create_bucket(Bucket="benchmark")
        with counting(int(endpoint.rpartition(":")[2]), HTTP_REQUEST.match) as (port, take):
            requests = [
                on_s3(who, client, f"http://127.0.0.1:{port}", lambda _: take()) for who in contenders
            ]
        turns = in_turns(rounds, *(partial(on_s3, who, client, endpoint) for who in contenders))
    costs = list(map(best_of_each, turns))
    table("On Ceph (wall, CPU; requests a task)", "tidewheel", "boto3 loop", "Luigi")
    for n, (case, _, ran) in enumerate(S3_CASES):
        tasks = ran or S3_TASKS
        cells = (f"{cost[n]}; {made[n] / tasks:.2f}" for cost, made in zip(costs, requests, strict=True))
        row(f"{case}, {tasks} tasks", *cells)


# Dask


@contextmanager
def cluster(folder):
    """Gives its address and its processes."""
    from distributed import Client

    port, loopback = (
        free_port(),
        ["--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0"],
    )
    address = f"127.0.0.1:{port}"
    with ExitStack() as stack:

        def start(program, *words, port=None):
            command = [sys.executable, "-m", f"distributed.cli.dask_{program}", *words, *loopback]
            return psutil.Process(stack.enter_context(serving(command, folder / "log", port, cwd=folder)).pid)

        processes = [start("scheduler", "--port", port, port=port)]
        for _ in range(DASK_WORKERS):
            processes.append(start("worker", address, "--nthreads", DASK_THREADS, "--no-nanny"))
        with Client(address) as client:
            wait_until(lambda: len(client.nthreads()) == DASK_WORKERS)
        yield address, processes


def cpu_of(processes):
    """With the children that they have waited for."""
    return sum(sum(process.cpu_times()[:4]) for process in processes)


def on_dask(is_ours, address, processes, tasks, seconds):
    before = cpu_of(processes)
    with project(WORKLOADS / f"remote/dask_{'tidewheel' if is_ours else 'bare'}.py") as folder:
        if is_ours:
            words = ("All", "--tasks", tasks, "--seconds", seconds, "--executor", f"dask://{address}")
            cost = run(folder, {}, tasks, *words)
        else:
            cost = python("dask_bare.py", address, tasks, seconds, folder=folder)
        require(all((folder / f"out/{n}").read_text() == str(n) for n in range(tasks)), "an output differs")
    return cost._replace(cpu=cost.cpu + cpu_of(processes) - before)


def dask(rounds):
    title = f"On {DASK_WORKERS} Dask workers of {DASK_THREADS} threads (wall, CPU with the cluster's)"
    with scratch() as folder, cluster(folder) as running:
        table(title, "tidewheel", "client.map", "Ratio")
        for tasks, seconds in DASK_CASES:
            contenders = (partial(on_dask, is_ours, *running, tasks, seconds) for is_ours in (True, False))
            ours, plain = map(best, in_turns(rounds, *contenders))
            name = f"tasks of {seconds * 1000:g} ms" if seconds else "tiny tasks"
            row(f"{tasks:,} {name}", ours, plain, ours.over(plain))


# Migration

FORMAT_1 = TESTS / "ledger/format_1"
COPIES = """
CREATE TEMP TABLE copies AS
    WITH RECURSIVE up (n) AS (SELECT 1 UNION ALL SELECT n + 1 FROM up WHERE n < {copies}) SELECT n FROM up;
INSERT INTO records SELECT task || n, module, family, params, period - n * 86400, body FROM records, copies;
INSERT INTO edges SELECT source || n, task || n FROM edges, copies;
INSERT INTO owners SELECT address || n, task || n FROM owners, copies;
INSERT INTO attempts SELECT NULL, run, number + 10 * n, task || n, module, family, params, period - n * 86400,
    outcome, started, seconds, addresses || n, detail FROM attempts, copies;
"""
PARSE = ("Parse", "--date", "2026-11-03")


def migrate(records, url):
    """A run with nothing to do that migrates, one that has no need to, and one that moves the ledger."""
    copies = records // 3  # the fixture has three records and four attempts
    with scratch() as folder:
        shutil.copytree(FORMAT_1, folder, dirs_exist_ok=True)
        (folder / ".tidewheel").mkdir()
        with closing(sqlite3.connect(folder / ".tidewheel/ledger.sqlite")) as ledger:
            ledger.executescript("PRAGMA journal_mode = WAL;" + (folder / "ledger.sql").read_text())
            ledger.executescript(COPIES.format(copies=copies))
        moved = {"TIDEWHEEL_LEDGER": url, "TIDEWHEEL_LEDGER_SCHEMA": next(_names)}
        costs = [run(folder, variables, 0, *PARSE) for variables in ({}, {}, moved)]
    import psycopg

    with psycopg.connect(url) as ledger:
        sizes = [
            ledger.execute(f"SELECT count(*) FROM {moved['TIDEWHEEL_LEDGER_SCHEMA']}.{name}").fetchone()[0]
            for name in ("records", "attempts")
        ]
    require(sizes == [3 * (copies + 1), 4 * (copies + 1)], f"{sizes} records and attempts arrived")
    return costs


def migration(rounds):
    table(
        "A no-op run on a ledger of (wall, CPU)", "Migrating format 1", "Afterwards", "Moving to PostgreSQL"
    )
    with postgres_server() as server, server.database() as name:
        for records, times in ((1000, rounds), (100_000, 1)):
            row(
                f"{records:,} records",
                *best_of_each([migrate(records, server.url(name)) for _ in range(times)]),
            )


def main():
    parts = {part.__name__: part for part in (postgres, s3, dask, migration)}
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("parts", nargs="*", help=f"some of: {', '.join(parts)}")
    parser.add_argument("--rounds", type=int, default=2)
    arguments = parser.parse_args()
    if unknown := set(arguments.parts) - parts.keys():
        parser.error(f"there is no part {unknown.pop()}")
    for name in [name for name in os.environ if name.startswith(("AWS_", "TIDEWHEEL_"))]:
        del os.environ[name]
    for name in arguments.parts or parts:
        parts[name](arguments.rounds)


if __name__ == "__main__":
    main()
