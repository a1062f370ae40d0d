"""A run with nothing to do at the end of a three-year hourly running total, beside one on its first day."""

import shutil
from functools import partial

from measuring import WORKLOADS, in_turns, require, row, scratch, table, tidewheel, typical

FIRST_DAY, LAST_DAY = "2020-01-01T23", "2022-12-31T23"
GOAL = 15


def main():
    with scratch() as folder:
        shutil.copytree(WORKLOADS, folder, dirs_exist_ok=True)

        def run(hour):
            words = ("run", "RunningTotal", "--module", "for_tidewheel_time", "--date", hour, "--quiet")
            return tidewheel(*words, folder=folder)

        build = run(LAST_DAY)
        first, last = map(typical, in_turns(5, partial(run, FIRST_DAY), partial(run, LAST_DAY)))
        table("The build: wall, CPU", "A no-op for the first day", "For the last", "Ratio", "Goal")
        row(build, first, last, last.over(first), GOAL)

        oldest = min((folder / "out").rglob("running_total*"))
        whole = oldest.read_bytes()
        oldest.write_bytes(b"")
        run(LAST_DAY)
        require(oldest.read_bytes() == whole, "a damaged old file went unnoticed")


if __name__ == "__main__":
    main()
