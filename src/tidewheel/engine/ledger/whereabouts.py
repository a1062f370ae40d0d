"""Which ledger a state folder last used, so that no run takes an empty or outdated one for it.

A note in the folder has two lines: the `ledger` setting that named a file, and the ledger in PostgreSQL.
If it has neither, or there is no note, the ledger is the usual SQLite file.
"""

import os
from contextlib import suppress

from tidewheel._core.settings import Settings
from tidewheel._core.state_place import HOME_FILE, LEDGER_FILE, LEDGER_NOTE, quote
from tidewheel.engine.ledger.schema import SEALED
from tidewheel.errors import LedgerError, UsageError

_HARM = "would take stale results for fresh ones, and repeat side effects"
_USER_VERSION = slice(60, 64)  # in a SQLite file's header


class Whereabouts:
    def __init__(self, settings: Settings) -> None:
        self._root, self._folder = settings.root, settings.state_dir
        self._note = os.path.join(self._folder, LEDGER_NOTE)
        self._home = os.path.join(self._folder, HOME_FILE)
        self._has_note, self._file, self._server = False, "", ""
        with suppress(OSError), open(self._note, "rb") as note:
            self._file, self._server, *_ = [*os.fsdecode(note.read()).splitlines(), "", ""]
            self._has_note = True

    def path_of(self, setting: str | None) -> str:
        return os.path.join(self._root, setting) if setting else os.path.join(self._folder, LEDGER_FILE)

    def _write(self, file: str, server: str) -> None:
        if (file, server) == (self._file, self._server):
            return
        from tidewheel._io.sync import sync_paths

        try:
            os.makedirs(self._folder, exist_ok=True)
            with open(draft := f"{self._note}.{os.urandom(4).hex()}", "wb") as note:
                note.write(os.fsencode(f"{file}\n{server}\n"))
                note.flush()
                os.fsync(note.fileno())
            os.replace(draft, self._note)
            sync_paths([self._note])
        except OSError as error:
            raise LedgerError(f"The state folder {self._folder} cannot be written: {error}") from None

    def _left_unnoted(self, path: str) -> bool:
        """Earlier releases went to PostgreSQL without the file, and left no note."""
        if self._has_note or not (home := _written(self._home)):
            return False
        return max(_written(path), _written(f"{path}-wal")) < home

    def to_forget(self, path: str) -> str:
        """The shell's words for a start with no history."""
        doomed = [quote(p) for p in (path, f"{path}-wal", f"{path}-shm") if os.path.exists(p)]
        removal = f"rm {' '.join(doomed)} && " if doomed else ""
        return f"Or, to start with no history:\n  {removal}: > {quote(self._note)}"

    # For a ledger in a file

    def check_file(self, path: str) -> None:
        former = self.path_of(self._file)
        if self._server or self._left_unnoted(path):
            raise UsageError(
                f"This project's ledger is {self._server or 'in PostgreSQL'}, but the setting 'ledger' does not "
                f"name it here. A SQLite ledger {_HARM}. Set it, best in tidewheel.toml, since cron has an "
                f"environment of its own. {self.to_forget(path)}"
            )
        if former == path or os.path.realpath(former) == os.path.realpath(path):
            return
        has_former, has_new = os.path.exists(former), os.path.exists(path)
        if has_former and not has_new:
            ends = [end for end in ("", "-wal") if os.path.exists(former + end)]
            steps = [f"mkdir -p {quote(os.path.dirname(path))}"]
            steps += [f"mv {quote(former + end)} {quote(path + end)}" for end in ends]
            advice = f"Or, while no run is at work, move the ledger:\n  {' && '.join(steps)}"
        elif self._file and has_former:
            advice = "Or, if that is the one to keep, move the other away."
        elif self._file and not has_new:
            advice = self.to_forget(path)
        else:
            return
        raise UsageError(
            f"This project's ledger is {former}, but the settings here name {path}, which {_HARM}. "
            f"Correct the setting 'ledger', best in tidewheel.toml. {advice}"
        )

    def note_file(self, setting: str | None) -> None:
        self._write(setting or "", "")

    # For one in PostgreSQL

    def file_to_carry(self) -> str | None:
        """Hosts that share the folder may each have a file of their own under one setting."""
        path = self.path_of(self._file)
        if not os.path.exists(path) or self._left_unnoted(path):
            return None
        return None if self._server and (not self._file or _is_sealed(path)) else path

    def check_new_server(self, name: str) -> None:
        """For a ledger that does not exist yet, and has no file to begin with."""
        usual = self.path_of(None)
        if self._server == name:
            return
        if self._server:
            problem = f"is {self._server}"
            advice = "Correct 'ledger' and 'ledger_schema', or copy the schema there with pg_dump."
        elif self._file:
            problem = f"was {self.path_of(self._file)}, which is not here"
            advice = "Make this run on the host that has that file."
        elif not (self._has_note or os.path.exists(self._home)) and self._has_been_used():
            problem = f"is not {usual}, though the project has run before"
            advice = "If 'ledger' named another file, make one more run with that setting, and then this one."
        else:
            return
        raise UsageError(
            f"This project's ledger {problem}. The new ledger {name} {_HARM}. {advice} {self.to_forget(usual)}"
        )

    def _has_been_used(self) -> bool:
        return any(os.path.isdir(os.path.join(self._folder, name)) for name in ("code", "logs", "trash"))

    def keep_noted(self) -> None:
        """Before a move, which may make the home file and then be killed."""
        with suppress(OSError):
            os.close(os.open(self._note, os.O_WRONLY | os.O_CREAT, 0o666))

    def note_server(self, name: str) -> None:
        self._write(self._file, name)


def _written(path: str) -> int:
    """Readers leave an empty write-ahead log, which tells nothing."""
    try:
        status = os.stat(path)
    except OSError:
        return 0
    return status.st_mtime_ns if status.st_size else 0


def _is_sealed(path: str) -> bool:
    with suppress(OSError), open(path, "rb") as file:
        return int.from_bytes(file.read(100)[_USER_VERSION]) == SEALED
    return False
