"""A run with nothing to do in a project of 200 modules, 30,000 lines and 200 task classes, against importing it.

python benchmarks/large_project.py [--repeats 7] [--cpu]

The exit status is 1 if a result is wrong or the target is missed.
"""

import argparse
import json
import sys
from functools import partial

from measuring import best, in_turns, python, require, row, scratch, table, tidewheel

MODULES, HELPERS = 200, 14
MOST_RATIO = 2.5

HELPER = """
def step_{n}(rows, scale={n}):
    kept = []
    for row in rows:
        if row["price"] > LIMITS["low"] and row["name"].strip():
            kept.append({{**row, "price": round(row["price"] * scale, 2)}})
        else:
            log.debug("dropped %s", row)
    return {following}

"""
TASK = """
class Step{n}(tw.Task):
    def output(self):
        return tw.LocalTarget("data/{n}.txt")

    def run(self):
        with self.output().open("w") as out:
            out.write(str(len(step_0([{{"price": 2, "name": "a"}}]))))
"""


def write_project(folder):
    (folder / "shop").mkdir()
    for n in range(MODULES):
        shared = f"from shop import m{n // 10}\n" if n else ""
        last = f"m{n // 10}.step_0(kept)" if n else "kept"
        head = f"import logging\nimport tidewheel as tw\n{shared}log = logging.getLogger()\nLIMITS = {{'low': -1}}\n"
        calls = [*(f"step_{k + 1}(kept)" for k in range(HELPERS - 1)), last]
        helpers = "".join(HELPER.format(n=k, following=call) for k, call in enumerate(calls))
        (folder / f"shop/m{n}.py").write_text(head + helpers + TASK.format(n=n))
    imports = "".join(f"from shop.m{n} import Step{n}\n" for n in range(MODULES))
    steps = ", ".join(f"Step{n}()" for n in range(MODULES))
    everything = f"class All(tw.WrapperTask):\n    def requires(self):\n        return [{steps}]\n"
    (folder / "shop/__init__.py").write_text("")
    (folder / "pipeline.py").write_text(f"import tidewheel as tw\n{imports}{everything}")
    (folder / "tidewheel.toml").write_text('module = "pipeline"\n')


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--repeats", type=int, default=7)
    parser.add_argument("--cpu", action="store_true", help="compare processor time, for a busy machine")
    options = parser.parse_args()
    with scratch() as folder:
        write_project(folder)
        importing = partial(python, "-c", "import pipeline", folder=folder)
        run = partial(tidewheel, "run", "All", folder=folder)

        def run_one():
            (folder / "data/5.txt").unlink()
            cost = run()
            require(cost.output.startswith("Ran 1 task"), cost.output)
            return cost

        importing()
        built = run()
        imported, no_op, one = map(best, in_turns(options.repeats, importing, run, run_one))
        counts = json.loads(run("--json").output)["counts"]
    require(counts == {"fresh": MODULES}, counts)
    table(
        "The first run: wall, CPU",
        "A run of one task",
        "A no-op",
        "Importing the project",
        "The no-op's ratio",
        "Goal",
    )
    row(built, one, no_op, imported, no_op.over(imported), MOST_RATIO)
    return int((no_op.cpu / imported.cpu if options.cpu else no_op.seconds / imported.seconds) > MOST_RATIO)


if __name__ == "__main__":
    sys.exit(main())
