"""Each web page with 100,000 recorded tasks, against the same page with 1,000.

python benchmarks/web_pages.py [--repeats 9] [--days 3572]

Both projects are really run, by the same pipeline, and end on the same day: the large one goes back ten years,
with a running total through all of them. The exit status is 1 if a page is wrong or a target is missed.
"""

import argparse
import ctypes
import html
import json
import re
import subprocess
import sys
import time
from contextlib import ExitStack, suppress
from functools import partial

import httpx
import psutil
from measuring import BIN, Cost, best, environment, in_turns, require, row, scratch, table
from shop_project import TASKS_A_DAY, Shop

LIBC = ctypes.CDLL(None)
SMALL_DAYS = 36
MOST_RATIO = 1.5
DAY, WEEK = "p.date_value=2025-12-30", "from=2025-12-22&to=2025-12-28"

# The address, and what the page must say.
PAGES = {
    "Calendar": ("/", "Total 2025-12-31: done"),
    "Calendar, one day": ("/?to=2025-12-30&days=1", "Clicks 2025-12-30T23:00: done"),
    "Calendar, searched": ("/?q=north", "Orders 2025-12-31: done"),
    "Calendar, by state": ("/?state=missing", "2026-01-01"),
    "Task, hourly": (f"/tasks/Clicks?{DAY}T10:00", "counted"),
    "Task, with a parameter": (f"/tasks/Orders?{DAY}&p.shop=north", "Durations"),
    "Task, with versions": (f"/tasks/Prices?{DAY}", "/restore/Prices"),
    "Task, end of the chain": ("/tasks/Total?p.date_value=2025-12-31", "as they were"),
    "Task, start of the chain": ("/tasks/Total?p.date_value={first}", "as they were"),
    "Diff": (f"/diff/Prices?{DAY}", "20 rows changed"),
    "Graph of classes": ("/graph", "needs itself"),
    "Graph around a task": ("/graph/Total?p.date_value=2025-12-20&depth=4", "Clicks"),
    "Runs": ("/runs", "run Total"),
    "Run, of nearly every task": ("/runs/{build}", "Timeline"),
    "Attempt": ("{attempt}", "It ran because"),
    "Pulse, which an open page polls": ("/pulse", ""),
    "Plan, backfill a week": (f"/plan/backfill/Sessions?{WEEK}", "Nothing will run"),
    "Plan, rerun a week": (f"/plan/rerun/Prices?{WEEK}", "7 tasks will run"),
    "Plan, accept a week": (f"/plan/accept/Total?{WEEK}", "Would accept 7"),
    "Restore a version": (f"/restore/Prices?{DAY}&version={{version}}", "Would restore 1 version"),
    "Take back a run of a week": ("/undo/{rebuild}", "Would restore and accept 7 versions"),
}
# A search reads the attempts, and a plan examines all that its command would. So these have no target.
WHOLE_PAST = {
    "Runs, searched": ("/runs?q=Total", "run Total"),
    "Plan, rerun the chain's end": ("/plan/rerun/Total?p.date_value=2025-12-31", "1 task will run"),
    "Plan, clean all but a week": ("/plan/clean/Sessions?older=7d", "Would"),
    "Take back the run of nearly every task": ("/undo/{build}", "replaced nothing"),
}


class Site:
    def __init__(self, stack, folder, days):
        shop = Shop(folder, days)
        shop.build()
        self.names = {"first": shop.first, "build": shop.latest_run()["run"]}
        shop.edit("DISCOUNT")
        shop.run(f"Prices {shop.last(7)}", 7)
        self.names["rebuild"] = shop.latest_run()["run"]
        self.names["version"] = shop.report("restore Prices --date 2025-12-30 --list")["versions"][0][
            "version"
        ]
        shop.command("accept Prices --code", "accepted the code")

        began = time.perf_counter()
        command = [BIN / "tidewheel", "serve", "--port", "0", "--json"]
        server = stack.enter_context(
            subprocess.Popen(command, cwd=folder, env=environment(shop.variables), stdout=subprocess.PIPE)
        )
        stack.callback(server.terminate)
        self._server = psutil.Process(server.pid)
        url = json.loads(server.stdout.readline())["url"]
        self._client = stack.enter_context(httpx.Client(base_url=url, timeout=120, trust_env=False))
        self._client.get("/")
        self.start = Cost(time.perf_counter() - began, sum(self._cpu().values()), 0)
        run = self._client.get(f"/runs/{self.names['build']}").text
        self.names["attempt"] = html.unescape(re.search(r'href="(/attempts/[^"]+)"', run)[1])

    def _cpu(self):
        """By process, of the server and its helpers. Their own clocks are finer than the ticks in /proc."""
        seconds, clock = {}, ctypes.c_int()
        for process in (self._server, *self._server.children(recursive=True)):
            with suppress(OSError):
                if not LIBC.clock_getcpuclockid(process.pid, ctypes.byref(clock)):
                    seconds[process.pid] = time.clock_gettime(clock.value)
        return seconds

    def open(self, address, expected):
        before, began = self._cpu(), time.perf_counter()
        response = self._client.get(address.format(**self.names))
        seconds = time.perf_counter() - began
        cost = Cost(seconds, sum(now - before.get(pid, 0) for pid, now in self._cpu().items()), 0)
        require(response.is_success and expected in response.text, f"{address}:\n{response.text[-2000:]}")
        return cost


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--repeats", type=int, default=9)
    parser.add_argument("--days", type=int, default=3572, help="of the large project")
    options = parser.parse_args()
    sizes, ratios = {"small": SMALL_DAYS, "large": options.days}, {}
    with scratch() as folder, ExitStack() as stack:
        sites = [Site(stack, folder / name, days) for name, days in sizes.items()]
        table("Page", *(f"{days * TASKS_A_DAY:,} tasks: wall, CPU" for days in sizes.values()), "Growth")
        row(
            "`serve`, until its first page",
            *(site.start for site in sites),
            sites[1].start.over(sites[0].start),
        )
        for name, page in (PAGES | WHOLE_PAST).items():
            rounds = options.repeats if name in PAGES else 1
            small, large = map(best, in_turns(rounds, *(partial(site.open, *page) for site in sites)))
            ratios[name] = large.seconds / small.seconds
            row(name, small, large, large.over(small))
    missed = [name for name in PAGES if ratios[name] > MOST_RATIO]
    return f"These grew more than {MOST_RATIO} times: {'; '.join(missed)}." if missed else 0


if __name__ == "__main__":
    sys.exit(main())
