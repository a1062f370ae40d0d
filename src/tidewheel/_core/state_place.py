"""Where a project's state is: its ledger, logs, trash and partial fetches.

The state belongs with the data that it describes. Where it is anywhere else than the project's own folder beside
the project's own data, a note in `root_dir` says where, so that no other checkout starts a second ledger.
"""

import os
from contextlib import suppress
from importlib import import_module

from tidewheel._core.struct import Struct
from tidewheel._io.mounts import is_mount_point, network_kind
from tidewheel.running import NOTES_FOLDER, STATE_FOLDER

LEDGER_FILE = "ledger.sqlite"
LEDGER_NOTE = "ledger-place"
HOME_FILE = "ledger-home"
_READER = "tidewheel.engine.ledger.former"  # by name, since settings don't need the engine


class Place(Struct):
    folder: str
    refusal: str | None = None
    """Why no ledger may be opened there."""
    remark: str | None = None
    is_data_apart: bool = False
    """Whether `root_dir` is outside the project, where others may use it too."""


def is_within(path: str, folder: str) -> bool:
    return os.path.join(path, "").startswith(os.path.join(folder, ""))


class StatePlaces:
    """`project` tells apart the projects that share a `root_dir`, and is the same in every checkout."""

    def __init__(self, root: str, project: str, root_dir: str, ledger: str | None) -> None:
        self._root = os.path.realpath(root)
        self._own = os.path.join(root, STATE_FOLDER)
        self._ledger = ledger
        self._project = project
        self._is_on_server = "://" in root_dir
        self._as_given = os.path.abspath(os.path.join(self._root, os.path.expanduser(root_dir)))
        self._data = self._root if self._is_on_server else os.path.realpath(self._as_given)
        self._is_outside = not is_within(self._data, self._root)
        self._shared = os.path.join(self._data, STATE_FOLDER)
        self._note = os.path.join(self._data, NOTES_FOLDER, project if project.isidentifier() else "project")

    def find(self, chosen: str | None, is_one_off: bool) -> Place:
        """`chosen` is the setting. With `is_one_off`, this `root_dir` is not that of the project's file."""
        place = self._find(chosen, is_one_off)
        return place._replace(is_data_apart=True) if self._is_outside or self._is_on_server else place

    def _find(self, chosen: str | None, is_one_off: bool) -> Place:
        usual = self._usual()
        if chosen is None:
            return usual
        old, new = usual.folder, os.path.abspath(os.path.join(self._root, os.path.expanduser(chosen)))
        if self._is_in_use(new) or not self._is_in_use(old) or (is_one_off and not self._knows_data(old)):
            return Place(new)
        afresh = f"mkdir -p {quote(new)} && touch {quote(os.path.join(new, LEDGER_FILE))}"
        return Place(
            new,
            f"state_dir is {new}, but the project's ledger and trash are in {old}. A new ledger would take stale "
            f"results for fresh ones. While no run is at work, move them:\n  {_moving(old, new)}\n"
            f"Or, to start with no history:\n  {afresh}",
        )

    def _usual(self) -> Place:
        own, shared, noted = self._own, self._shared, self._noted()
        known = [folder for folder in (noted, self._is_outside and shared) if folder]
        other = next(filter(self._is_in_use, known), None)
        if self._is_in_use(own) and not (other and self._is_only_for_other_data(own, other)):
            return Place(own)
        if other:
            return Place(other, remark=self._remark_on(other))
        if noted and self._is_missed(noted):
            goal = shared if self._may_share() else own
            return Place(
                goal,
                f"The ledger of the data in {self._data} was in {noted}, and is not there. If it was moved, set "
                f"state_dir to that folder, or move it to {goal}. If it is lost, the outputs can be adopted as "
                f"they are, stale or not, after:\n  rm {quote(self._note)}",
            )
        if beside := self._in_checkout_beside():
            return Place(beside, remark=self._remark_on(beside))
        return Place(shared if self._may_share() else own)

    def _is_missed(self, noted: str) -> bool:
        """A checkout or a container may be made anew at the path of the last one."""
        if _is_same(noted, self._shared):
            return False
        return not _is_same(noted, self._own) or (not self._ledger and self._outlasts_checkout())

    def _outlasts_checkout(self) -> bool:
        return self._is_outside or (self._data != self._root and is_mount_point(self._data))

    def _in_checkout_beside(self) -> str | None:
        """Release 0.1.0 left no note with the data, but a fresh checkout is mostly put next to the last one."""
        if not self._is_outside or self._ledger or not os.path.isdir(self._data):
            return None
        parent, found = os.path.dirname(self._root), []
        with suppress(OSError):
            for name in os.listdir(parent):
                folder = os.path.join(parent, name, STATE_FOLDER)
                with suppress(OSError):
                    status = os.stat(os.path.join(folder, LEDGER_FILE))
                    if status.st_uid == os.stat(self._root).st_uid and self._has_module(
                        os.path.join(parent, name)
                    ):
                        found.append((status.st_mtime, os.path.realpath(folder)))
        newest_first = (folder for _, folder in sorted(found, reverse=True))
        return next((folder for folder in newest_first if self._knows_data(folder, in_doubt=False)), None)

    def _has_module(self, checkout: str) -> bool:
        """Unlike another project on the same data."""
        name = self._project
        return any(
            os.path.exists(os.path.join(checkout, start, name + end))
            for start in ("", "src")
            for end in ("", ".py")
        )

    def _is_only_for_other_data(self, own: str, other: str) -> bool:
        """As is a ledger that began with a trial in a scratch folder."""
        if not self._is_outside or _is_same(own, other):
            return False
        return not self._knows_data(own) and self._knows_data(other)

    def _remark_on(self, folder: str) -> str | None:
        if (
            os.path.basename(folder) != STATE_FOLDER
            or _is_same(folder, self._shared)
            or not self._may_share()
        ):
            return None
        remark = f"The ledger and trash of {self._data} are in another checkout, in {folder}."
        if self._is_in_use(self._shared):
            return f"{remark} Before that is deleted, move them to a folder that you name as state_dir."
        return (
            f"{remark} Before that is deleted, and while no run is at work: {_moving(folder, self._shared)}"
        )

    def _may_share(self) -> bool:
        ledger = self._ledger
        if not self._is_outside or (ledger and "://" not in ledger and not os.path.isabs(ledger)):
            return False
        nearest = self._data
        while not os.path.exists(nearest) and nearest != os.path.dirname(nearest):
            nearest = os.path.dirname(nearest)
        return os.path.isdir(nearest) and os.access(nearest, os.W_OK) and not network_kind(self._data)

    def _is_in_use(self, folder: str) -> bool:
        """One that may not be entered is, so that the error is about that."""
        for name in (
            LEDGER_FILE,
            LEDGER_NOTE,
            HOME_FILE,
            *(("logs", "runs", "trash") if self._ledger else ()),
        ):
            try:
                os.stat(os.path.join(folder, name))
            except OSError as error:
                if not isinstance(error, PermissionError):
                    continue
            return True
        return False

    def _knows_data(self, folder: str, in_doubt: bool = True) -> bool:
        if self._ledger or self._is_on_server:
            return True
        address = self._as_given.removeprefix(os.path.join(self._root, "")).replace(os.sep, "/")
        return bool(
            import_module(_READER).has_outputs_in(os.path.join(folder, LEDGER_FILE), address, in_doubt)
        )

    def _noted(self) -> str | None:
        try:
            with open(self._note, "rb") as note:
                text = os.fsdecode(note.read()).strip()
        except OSError:
            return None
        return os.path.normpath(os.path.join(self._data, text)) if text else None

    def leave_note(self, folder: str) -> None:
        """A note that leads to a ledger stays: the first one has the history."""
        noted = self._noted()
        if noted is None and not self._outlasts_checkout() and _is_same(folder, self._own):
            return
        if self._is_on_server or not os.path.isdir(self._data) or (noted and self._is_in_use(noted)):
            return
        real = os.path.realpath(folder)
        moves_along = is_within(real, self._data if self._is_outside else self._root)
        with suppress(OSError):  # data that may only be read
            os.makedirs(os.path.dirname(self._note), exist_ok=True)
            with open(draft := f"{self._note}.{os.getpid()}", "wb") as note:
                note.write(os.fsencode(os.path.relpath(real, self._data) if moves_along else real) + b"\n")
            os.replace(draft, self._note)


def _is_same(one: str, other: str) -> bool:
    return os.path.realpath(one) == os.path.realpath(other)


def quote(path: str) -> str:
    import shlex

    return shlex.quote(path)


def _moving(old: str, new: str) -> str:
    return f"mkdir -p {quote(new)} && mv {quote(old)}/* {quote(new)}"
