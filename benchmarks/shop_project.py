"""The project of workloads/shop.py with a past, which real runs make. For commands.py and web_pages.py."""

import json
import re
import shutil
from datetime import UTC, date, datetime, timedelta

from measuring import WORKLOADS, require, tidewheel

LAST_DAY = date(2025, 12, 31)
TASKS_A_DAY = 28
SETTINGS = """
module = "shop"
timezone = "UTC"

[schedule]
sessions = { run = "Sessions --last 7", cron = "* * * * *" }
gc = false
"""


class Shop:
    """Its clock stands still until it is moved."""

    def __init__(self, folder, days):
        self.folder, self.days, self.first = folder, days, LAST_DAY - timedelta(days - 1)
        self.now = datetime(2026, 1, 1, 0, 30, tzinfo=UTC)
        self.edits = 0
        folder.mkdir()
        shutil.copy(WORKLOADS / "shop.py", folder)
        (folder / "tidewheel.toml").write_text(SETTINGS)

    @property
    def variables(self):
        return {"FIRST_DAY": str(self.first), "TIDEWHEEL_NOW": self.now.isoformat()}

    def last(self, days):
        """The words that choose the last days."""
        return f"--from {LAST_DAY - timedelta(min(days, self.days) - 1)} --to {LAST_DAY}"

    def wait(self, **time):
        self.now += timedelta(**time)

    def command(self, line, expected="", **variables):
        """`expected` is a pattern for what it must print."""
        cost = tidewheel(*line.split(), folder=self.folder, variables=self.variables | variables)
        require(
            re.search(expected, cost.output, re.MULTILINE),
            f"{line} did not print {expected!r}:\n{cost.output[-1000:]}",
        )
        return cost

    def report(self, line):
        return json.loads(self.command(f"{line} --json").output)

    def latest_run(self):
        return self.report("history --limit 1")["runs"][0]

    def edit(self, constant):
        """The file's size changes too, or Python might take its bytecode for current."""
        self.edits += 1
        source = self.folder / "shop.py"
        line = f"{constant} = {self.edits + 1}  #{'.' * self.edits}"
        source.write_text(re.sub(f"(?m)^{constant} = .*", line, source.read_text()))

    def run(self, line, tasks):
        return self.command(f"run {line}", f"^Ran {tasks:,} task" if tasks else "^Ran nothing")

    def build(self):
        self.run(f"Prices {self.last(self.days)}", self.days * 2)
        self.run(f"Total --date {LAST_DAY}", self.days * (TASKS_A_DAY - 2))

    def rebuild(self, days=None):
        """Clicks and all that rests on them come out otherwise, which fills the trash."""
        self.edit("WEIGHT")
        if days:
            return self.run(f"Clicks {self.last(days)}", min(days, self.days) * 24)
        return self.run(f"Total --date {LAST_DAY}", self.days * (TASKS_A_DAY - 2))
