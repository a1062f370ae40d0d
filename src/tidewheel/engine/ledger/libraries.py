"""Which versions of Python and of libraries each run had. An upgrade makes nothing stale, but can be looked up."""

import os
import sys
from contextlib import suppress

from xxhash import xxh3_64_hexdigest

from tidewheel.engine.ledger import memos
from tidewheel.engine.ledger.base import Ledger

_OF_RUNS, _SETS = "libraries", "versions"


def installed() -> dict[str, str]:
    """By the names of the folders of metadata, which is a hundred times quicker than reading them."""
    versions = {"python": sys.version.split()[0]}
    for folder in sys.path:
        with suppress(OSError):
            for name in os.listdir(folder) if folder.endswith("-packages") else ():
                if name.endswith((".dist-info", ".egg-info")):
                    library, version, *_ = *name.rpartition(".")[0].split("-"), ""
                    versions.setdefault(library.lower().replace(".", "_"), version)
    return dict(sorted(versions.items()))


def note_run(ledger: Ledger, run: str) -> None:
    """Inside a transaction."""
    versions = installed()
    name = xxh3_64_hexdigest(str(versions).encode())
    memos.remember(ledger, _OF_RUNS, {run: name})
    if not memos.recall(ledger, _SETS, [name]):
        memos.remember(ledger, _SETS, {name: versions})


def of_run(ledger: Ledger, run: str) -> dict[str, str]:
    """Empty if they were not noted."""
    name = memos.recall(ledger, _OF_RUNS, [run]).get(run)
    return dict(memos.recall(ledger, _SETS, [name]).get(name, {})) if name else {}
