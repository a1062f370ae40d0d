"""Runs `tidewheel` commands in forked children: processes that can be killed, and cost little to start."""

import gc
import importlib
import json
import multiprocessing
import os
import pkgutil
import signal
import sys
import tempfile
import traceback
from concurrent.futures import ProcessPoolExecutor
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

KILLED = -signal.SIGKILL
CRASHED = 99


@dataclass
class Ended:
    status: int
    stdout: str
    stderr: str

    @property
    def text(self):
        return self.stdout + self.stderr

    @property
    def json(self):
        return json.loads(self.stdout)


class Commands:
    """Children come from a process of their own, so they inherit no task classes or settings from other tests."""

    def __enter__(self):
        self.parent = ProcessPoolExecutor(1, multiprocessing.get_context("spawn"))
        self.printed = tempfile.TemporaryDirectory()
        self.unfinished = set()
        return self

    def __exit__(self, *error):
        for command in self.unfinished:
            command.kill()
        self.parent.shutdown()
        self.printed.cleanup()

    def in_parent(self, function, *arguments):
        return self.parent.submit(function, *arguments).result()

    def start(self, *words, folder=".", prepare=None):
        """Start `tidewheel WORDS`. The child first calls `prepare`, which must pickle."""
        printed = Path(tempfile.mkdtemp(dir=self.printed.name))
        words = [str(word) for word in words]
        pid = self.in_parent(_fork, words, os.path.abspath(folder), dict(os.environ), prepare, printed)
        return Command(self, pid, printed)

    def run(self, *words, **options):
        return self.start(*words, **options).finish()


class Command:
    def __init__(self, commands, pid, printed):
        self.commands, self.pid, self.printed = commands, pid, printed
        self.status = None
        commands.unfinished.add(self)

    def has_ended(self, options=os.WNOHANG):
        if self.status is None:
            pid, status = self.commands.in_parent(os.waitpid, self.pid, options)
            self.status = os.waitstatus_to_exitcode(status) if pid else None
        return self.status is not None

    def kill(self):
        if self.status is None:
            os.kill(self.pid, signal.SIGKILL)

    def finish(self):
        try:
            self.has_ended(options=0)
        finally:
            self.commands.unfinished.discard(self)
            self.kill()  # if the test's time ran out
        stdout, stderr, imported = (_take(self.printed / name) for name in ("stdout", "stderr", "imported"))
        self.printed.rmdir()
        if imported:
            self.commands.in_parent(_import_for_later_children, imported.split())
        assert self.status != CRASHED, stderr
        return Ended(self.status, stdout, stderr)


def _take(path):
    text = path.read_text(encoding="utf-8")
    path.unlink()
    return text


def _fork(words, folder, environment, prepare, printed):
    from tidewheel.cli import execute

    for name in ("stdout", "stderr", "imported"):
        (printed / name).touch()
    gc.freeze()  # or the child's collector copies every page
    if pid := os.fork():
        return pid
    status = CRASHED
    try:
        for number, name in ((1, "stdout"), (2, "stderr")):
            os.dup2(os.open(printed / name, os.O_WRONLY | os.O_APPEND), number)
        os.chdir(folder)
        os.environ.clear()
        os.environ.update(environment)
        sys.dont_write_bytecode = True
        if prepare:
            prepare()
        known = set(sys.modules)
        with open(printed / "imported", "w") as imported:  # after a trial it could not be opened
            status = execute(words)
            imported.write(" ".join(filter(_is_shared, sys.modules.keys() - known)))
    except BaseException:
        traceback.print_exc()
    finally:
        with suppress(Exception):
            sys.stdout.flush()
            sys.stderr.flush()
        os._exit(status)


def _is_shared(module):
    package = module.partition(".")[0]
    return package in ("tidewheel", "psutil", "xxhash") or package in sys.stdlib_module_names


def _import_for_later_children(modules):
    for module in modules:
        with suppress(ImportError):
            importlib.import_module(module)


def die_before_statement(beginning):
    """For `prepare`: the process is killed as it is about to send such a statement to its ledger."""
    from tidewheel.engine.ledger.postgres.ledger import PostgresLedger
    from tidewheel.engine.ledger.sqlite import SqliteLedger

    def dying(query):
        def instead(ledger, sql, values=()):
            if sql.strip().startswith(beginning):
                os.kill(os.getpid(), signal.SIGKILL)
            return query(ledger, sql, values)

        return instead

    for kind in (SqliteLedger, PostgresLedger):
        kind.query = dying(kind.query)


def die_before_call(owner, method):
    """For `prepare`. `owner` is a class, as "module:Name"."""
    setattr(pkgutil.resolve_name(owner), method, lambda *_: os.kill(os.getpid(), signal.SIGKILL))
