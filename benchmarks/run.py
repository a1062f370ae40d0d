"""All the benchmarks, one after the other, as the Markdown tables of docs/benchmarks.md.

    python benchmarks/run.py [NAME[:WORD,WORD...] ...]

A name is that of a script in this folder, and the words are given to it: `commands engine:chains,dagster`.
With no name, all run. The exit status is 1 if any had a wrong result, missed a goal or could not run.
"""

import argparse
import compileall
import subprocess
import sys
import time
from pathlib import Path

import tidewheel

SCRIPTS = {
    "engine": "The engine",
    "large_project": "A large project",
    "running_total": "A running total",
    "luigi_unedited": "An unedited Luigi pipeline",
    "commands": "Commands",
    "status": "Status",
    "trying": "Trying an edit",
    "web_pages": "Web pages",
    "remote": "Ledgers, stores and clusters",
    "object_store": "A no-op in an object store",
    "mapreduce": "MapReduce",
    "records": "Record files",
    "diff": "Diff",
    "loads": "SQL loads",
    "mongo": "MongoDB",
    "crawl": "Crawling",
}


def chosen(text):
    name, _, words = text.partition(":")
    if name not in SCRIPTS:
        raise argparse.ArgumentTypeError(f"'{name}' is not one of {', '.join(SCRIPTS)}")
    return name, words.split(",") if words else []


def main():
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("scripts", nargs="*", type=chosen, metavar="NAME", help=", ".join(SCRIPTS))
    scripts = parser.parse_args().scripts or map(chosen, SCRIPTS)
    compileall.compile_dir(tidewheel.__path__[0], quiet=2)  # as an install does
    failed = []
    for name, words in scripts:
        print(f"\n## {SCRIPTS[name]}", flush=True)
        began = time.perf_counter()
        if subprocess.run([sys.executable, Path(__file__).with_name(f"{name}.py"), *words]).returncode:
            failed.append(name)
        print(f"\n{name} took {time.perf_counter() - began:.0f} s.", file=sys.stderr)
    return f"A wrong result, a missed goal or an error: {', '.join(failed)}." if failed else 0


if __name__ == "__main__":
    sys.exit(main())
