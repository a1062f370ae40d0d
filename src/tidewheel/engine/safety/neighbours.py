"""Runs on this machine that have another ledger: tells them what this run writes, and the locks what they do."""

import os
import stat
from collections.abc import Iterable, Iterator
from contextlib import suppress
from itertools import islice

from xxhash import xxh3_64_hexdigest, xxh3_64_intdigest

from tidewheel._core.settings import current_settings
from tidewheel._io.fingerprint import was_rewritten
from tidewheel.engine.graph.addresses import is_local, prefix_of
from tidewheel.engine.graph.node import Node
from tidewheel.engine.graph.walk import Graph
from tidewheel.engine.ledger.board import Board, Note, Posted, usable_folder
from tidewheel.engine.ledger.rows import Intent, Mark
from tidewheel.engine.safety.locks import Locks
from tidewheel.running import attempt_in_context

_END_OF_ID = 10


def _hash(path: str) -> int:
    return xxh3_64_intdigest(path.encode(errors="surrogatepass"))


class Neighbours:
    """Without another run on the machine, a look is one listing of a folder."""

    def __init__(self, graph: Graph, locks: Locks, run: str = "") -> None:
        self._graph, self._locks = graph, locks
        settings, file = current_settings(), graph.ledger.local_path
        ledger = os.path.realpath(file) if file else f"{graph.ledger.name} {settings.ledger_schema}"
        ledger = xxh3_64_hexdigest(os.fsencode(ledger))
        runs = os.path.join(os.path.dirname(file), "runs") if file else ""
        chosen = settings.lock_dir and os.path.join(settings.root, os.path.expanduser(settings.lock_dir))
        folder = usable_folder(chosen)
        self._board = Board(folder, ledger) if folder else None
        self._note = Note(folder, ledger, run, runs) if folder else None
        self._folders: dict[str, tuple[str, tuple[int, ...]]] = {"": ("", ())}
        """For each folder, its real path, and the hashes of that and of all above it."""
        self._by_address: dict[str, tuple[str, tuple[int, ...]]] = {}
        self._watched: set[str] = set()
        self._at: dict[int, list[str]] = {}
        self._under: dict[int, list[str]] = {}
        self._nodes_watched = self._nodes_checked = 0
        self._enclosing = attempt_in_context.get()
        self._is_enclosing: dict[str, bool] = {}

    # Paths

    def _folder(self, path: str) -> tuple[str, tuple[int, ...]]:
        if (known := self._folders.get(path)) is None:
            parent, _, name = path.rpartition("/")
            real, above = self._folder(parent)
            real = f"{real}/{name}"
            if os.path.islink(real):
                known = self._folder(os.path.realpath(real).rstrip("/")) if os.path.exists(real) else None
            known = self._folders[path] = known or (real, (*above, _hash(real)))
        return known

    def _hashes(self, address: str) -> tuple[int, tuple[int, ...]]:
        """Of a path, and of the folders above it."""
        folder, slash, name = address.rpartition("/")
        if name == ".":
            return self._hashes(self._graph.addresses.path(address).removesuffix("/."))
        if (known := self._by_address.get(folder + slash)) is None:
            path = self._graph.addresses.path(address).rpartition("/")[0]
            known = self._by_address[folder + slash] = self._folder(path)
        return xxh3_64_intdigest(f"{known[0]}/{name}".encode("utf-8", "surrogatepass")), known[1]

    def _all_hashes(self, address: str) -> list[tuple[int, tuple[int, ...]]]:
        """A run that writes through a link claims the link and what is behind it."""
        path = self._graph.addresses.path(address)
        return list(
            map(self._hashes, [address, os.path.realpath(path)] if os.path.islink(path) else [address])
        )

    # Telling

    def post(self, intents: Iterable[Intent]) -> None:
        """Before looking, so that of two runs at least one sees the other."""
        if self._note is None:
            return
        writes, folders, started, last = {}, set[int](), [], None
        for intent in intents:
            number = intent.name.rpartition(".")[2]
            if intent.started is not None:
                started.append(number)
            for address in intent.written:
                if "://" not in address:
                    path, above = self._hashes(address)
                    writes[path] = f"{number} {intent.ref.key[-_END_OF_ID:]}"
                    if above is not last:
                        folders.update(last := above)
        self._note.post(writes, folders, started)

    def leave(self, is_settled: bool) -> None:
        if self._note and self._board:
            self._note.close(is_settled)
            self._board.prune()

    def forget(self, run: str) -> None:
        if self._board:
            self._board.forget(run)

    # Learning

    def look(self, also: Iterable[str] = ()) -> None:
        """About the tasks whose outputs are not as recorded, and `also` about these addresses."""
        if self._board is None:
            return
        held, past = ([c for c in claims if not self._is_ours(c)] for claims in self._board.look())
        holders: dict[str, str] = {}
        released: set[str] = set()
        if held or past:
            new, self._nodes_watched = self._unsettled_since(self._nodes_watched)
            self._watch([*(address for node in new for address in node.addresses), *also])
            holders = {address: claim.run for claim in held for address in self._concerned(claim)}
            released = {address for claim in past for address in self._concerned(claim)} - holders.keys()
        self._locks.learn_of_neighbours(holders)
        suspects = set[Node]()
        for address in released:
            self._locks.note_change(address, (), has_succeeded=False)
            suspects.update(self._graph.ownership.users(address))
        if self._board.has_dead:
            new, self._nodes_checked = self._unsettled_since(self._nodes_checked)
            suspects.update(node for node in new if any(digest is not None for digest in node.seen.digests))
        for node in suspects:
            if self._graph.records.set_left_over(node, self._mark_for(node, self._board.unfinished())):
                self._locks.note_change(node.key, (), has_succeeded=False)

    def _is_ours(self, claim: Posted) -> bool:
        """A run that a task has started must not wait for that task."""
        if claim.run not in self._is_enclosing:
            from tidewheel.engine.worker.process_tags import is_within

            names = [f"{claim.run}.{by.partition(' ')[0]}" for by in claim.writes.values()]
            is_caller = self._enclosing is not None and self._enclosing.name.startswith(claim.run)
            self._is_enclosing[claim.run] = is_caller or is_within(names)
        return self._is_enclosing[claim.run]

    def _unsettled_since(self, count: int) -> tuple[list[Node], int]:
        nodes = self._graph.nodes.values()
        new = islice(reversed(nodes), len(nodes) - count)
        return [n for n in new if n.record is None or n.record.digests != n.seen.digests], len(nodes)

    def _watch(self, addresses: Iterable[str]) -> None:
        for address in addresses:
            if address not in self._watched and is_local(address):
                self._watched.add(address)
                for path, above in self._all_hashes(address):
                    self._at.setdefault(path, []).append(address)
                    for folder in above:
                        self._under.setdefault(folder, []).append(address)

    def _concerned(self, claim: Posted) -> Iterator[str]:
        """The watched addresses at or below what it writes. For one above, an address inside that."""
        for index, hashes, is_inside in (
            (self._at, claim.writes, False), (self._under, claim.writes, False), (self._at, claim.above, True),
        ):  # fmt: skip
            for address in (address for key in hashes for address in index.get(key, ())):
                if _may_write(claim.user, self._graph.addresses.path(address)):
                    yield f"{prefix_of(address)}*" if is_inside else address

    def _mark_for(self, node: Node, dead: list[Posted]) -> Mark | None:
        """For a task whose output a killed run had begun, unless somebody has written it since."""
        graph, record = self._graph, node.record
        stamps = dict(zip(record.addresses, record.stamps, strict=False)) if record else {}
        for address in filter(is_local, node.addresses) if dead and not node.wrote else ():
            path = graph.addresses.path(address)
            if stamps.get(address) and not was_rewritten(path, stamps[address]):
                continue
            is_shared = node.traits.own_complete or address in graph.ownership.shared
            hashes = [key for own, above in self._all_hashes(address) for key in (own, *above)]
            for claim, by in ((c, c.writes[key]) for c in dead for key in hashes if key in c.writes):
                if _is_left_by(claim, path) and (not is_shared or by.endswith(node.key[-_END_OF_ID:])):
                    is_doubtful = is_shared or node.task.may_have_side_effects
                    return Mark.DOUBTFUL if is_doubtful and not node.is_external else Mark.UNFINISHED
        return None


def _is_left_by(claim: Posted, path: str) -> bool:
    with suppress(OSError):
        status = os.stat(path)
        return status.st_mtime_ns <= claim.died_by and claim.user in (os.geteuid(), status.st_uid)
    return False


def _may_write(user: int, path: str) -> bool:
    """Another user's note counts only for what that user could change anyway."""
    if user in (0, os.geteuid()):
        return True
    folder = os.path.dirname(os.path.realpath(path))
    while not os.path.exists(folder):
        folder = os.path.dirname(folder)
    with suppress(OSError, KeyError):
        import pwd

        status = os.stat(folder)
        if os.path.exists(path) and (os.stat(path).st_uid == user or status.st_mode & stat.S_ISVTX):
            return os.stat(path).st_uid == user
        if status.st_uid == user or status.st_mode & stat.S_IWOTH:
            return True
        account = pwd.getpwuid(user)
        groups = os.getgrouplist(account.pw_name, account.pw_gid)
        return bool(status.st_mode & stat.S_IWGRP) and status.st_gid in groups
    return False
