"""Whose classes write in a `root_dir` that other checkouts and projects can reach, by a list that is kept there.

It keeps a project from taking another's files for its own, and a new ledger from adopting what an old one knew better.
"""

import json
import os
import re
import socket
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import cached_property
from typing import NamedTuple

from xxhash import xxh3_64_hexdigest

from tidewheel._core import renames
from tidewheel._core.settings import Settings
from tidewheel._core.state_place import quote
from tidewheel._core.targets import target_for
from tidewheel.engine.code import CodePrint
from tidewheel.engine.graph.addresses import Addresses, is_local, prefix_of
from tidewheel.engine.graph.node import Node
from tidewheel.engine.ledger import Ledger, memos
from tidewheel.errors import FileSystemException, StoreError, TidewheelError, UsageError
from tidewheel.running import NOTES_FOLDER, trusted

_LIST = ".classes"
_MAY_ADOPT = "may-adopt"
_TOKENS = "tenants"
_MOST_PATHS = 50
_BUCKETS = ("s3", "gs", "gcs")
_NUMBER = re.compile(r"\d+")
_DENIAL = re.compile(r"denied|forbidden|permission|not authorized", re.IGNORECASE)
_OWNED = "SELECT 1 FROM owners JOIN records USING (task) WHERE address > ? AND address < ? AND {} LIMIT 1"


class Tenant(NamedTuple):
    family: str
    package: str
    project: str
    code: str
    paths: list[str]
    """From `root_dir`, with 0 for each number."""
    token: str
    """The ledgers that know its results have this among their memos."""
    checkout: str
    state: str


class _Visitor(NamedTuple):
    """A class of this operation."""

    code: CodePrint | None
    nodes: list[Node]
    paths: set[str]


class Tenants:
    def __init__(self, settings: Settings, ledger: Ledger) -> None:
        self._settings = settings
        self._ledger = ledger
        self._visitors: dict[tuple[str, str], _Visitor] = {}
        self._listed: list[Tenant] | None = None
        self._host = socket.gethostname()
        self._checkout = f"{self._host}:{os.path.realpath(settings.root)}"
        root = settings.root_dir
        self._root = root if not is_local(root) else os.path.join(settings.root, os.path.expanduser(root))
        self._places = _places_of_list(self._root.rstrip("/"))

    @cached_property
    def _prefix(self) -> str:
        try:
            return prefix_of(Addresses(self._settings).of(target_for(self._root)))
        except UsageError:  # a task that uses it will say so
            return "\0"

    @cached_property
    def _tokens(self) -> set[str]:
        return set(memos.recall(self._ledger, _TOKENS))

    def _read(self) -> list[Tenant]:
        """The innermost place first: whoever may write outside `root_dir` may write inside it too."""
        for place in self._places[::-1]:
            try:
                with trusted(), target_for(place).open("r") as file:
                    listed = [Tenant(*row[: len(Tenant._fields)]) for row in json.load(file)]
            except (OSError, ValueError, TypeError):
                continue
            except StoreError as error:
                is_sure = place == self._places[-1] or place.startswith(
                    _BUCKETS
                )  # others refuse in many words
                if is_sure and not _DENIAL.search(str(error)):
                    raise
                continue
            self._places = self._places[self._places.index(place) :]
            return listed
        return []

    def _write(self, listed: list[Tenant]) -> None:
        for place in self._places:
            with suppress(OSError, StoreError, FileSystemException), trusted():
                with target_for(place).open("w") as file:
                    json.dump(listed, file)
                return

    def admit(self, nodes: Sequence[Node], code_of: Callable[[Node], CodePrint | None]) -> None:
        """Raises if the files of these tasks are another project's, or are known to another ledger only."""
        news: dict[tuple[str, str], _Visitor] = {}
        for node in nodes:
            inside = [a.removeprefix(self._prefix) for a in node.addresses if a.startswith(self._prefix)]
            if not inside or node.is_external or node.seen.error:
                continue
            key = node.traits.family, node.task.task_module.partition(".")[0]
            visitor = self._visitors.get(key) or self._visitors.setdefault(
                key, _Visitor(code_of(node), [], set())
            )
            visitor.nodes.append(node)
            if paths := {_NUMBER.sub("0", path) for path in inside} - visitor.paths:
                visitor.paths.update(paths)
                news[key] = visitor
        if news and self._listed is None:
            try:
                self._listed = self._read()
            except StoreError:
                if not all(self._knows(family) for family, _ in news):
                    raise
                self._listed = []
        for (family, package), visitor in news.items():
            for tenant in self._listed or ():
                if tenant.family in renames.names_of(family) and not visitor.paths.isdisjoint(tenant.paths):
                    try:
                        self._check(tenant, family, package, visitor)
                    except UsageError:
                        if not target_for(self._root).has_remains():  # the list has outlived the data
                            continue
                        self._visitors.clear()
                        raise

    def _check(self, tenant: Tenant, family: str, package: str, visitor: _Visitor) -> None:
        root, name = self._prefix.rstrip("/"), family.rpartition(".")[2]
        is_same_project = tenant.project == self._settings.project
        if tenant.package == package and not is_same_project:  # one project uses the other's class
            return
        if not (
            tenant.package == package
            or (is_same_project and tenant.project)
            or tenant.checkout == self._checkout
            or (visitor.code and visitor.code.matches(tenant.code))
            or any(old.startswith(f"{tenant.package}.") for old in renames.declared_names(family))
        ):
            raise UsageError(
                f"{package}.{name} would share its files in {root} with {tenant.package}.{name}, which has "
                f"other code and belongs to the project at {tenant.checkout}. Give this project a root_dir of its "
                f'own, or this class other paths: for the default path, add task_namespace = "{package}", and run '
                f"it as {package}.{name}. If it is "
                f'that same class, moved here, add: previous_names = ["{tenant.package}.{name}"]'
            )
        # On a disk, the note in `root_dir` has led to the ledger already.
        if is_local(root) or tenant.token in self._tokens or self._knows(family):
            return
        state = self._settings.state_dir
        if not os.path.exists(consent := os.path.join(state, _MAY_ADOPT)):
            raise UsageError(
                f"The results of {family} in {root} are on record in the ledger at {tenant.state}, and not in "
                "this one, which would take stale results for fresh ones, and repeat side effects. Set state_dir "
                "to that folder, or to a copy of it that outlasts checkouts. If it is lost, the outputs can be "
                f"adopted as they are, stale or not, after:\n  mkdir -p {quote(state)} && touch {quote(consent)}"
            )

    def _knows(self, family: str) -> bool:
        test, names = self._ledger.family_test(family)
        return bool(self._ledger.query(_OWNED.format(test), [self._prefix, self._prefix[:-1] + "0", *names]))

    def sign(self) -> None:
        """List the classes that now have results there. Most runs have nothing to add."""
        with suppress(OSError, TidewheelError):  # data that may only be read; or else the next run does it
            if self._listed is None or self._with_visitors(self._listed) == self._listed:
                return
            listed = self._with_visitors(self._read())
            with self._ledger.transaction():
                memos.remember(self._ledger, _TOKENS, {self._token: True})
            self._write(listed)

    @cached_property
    def _token(self) -> str:
        return min(self._tokens, default=os.urandom(8).hex())

    def _with_visitors(self, listed: list[Tenant]) -> list[Tenant]:
        listed, settings = list(listed), self._settings
        for (family, package), (code, nodes, paths) in self._visitors.items():
            if not any(n.record and (not code or code.matches(n.record.code or "")) for n in nodes):
                continue
            digest = code.digest if code else ""
            same = [
                t for t in listed if t.family == family and (t.package == package or paths & set(t.paths))
            ]
            if any(t.package == package and t.project != settings.project for t in same):
                continue
            known = sorted({path for tenant in same for path in tenant.paths})
            all_paths = sorted([*known, *sorted(paths.difference(known))][:_MOST_PATHS])
            if [(t.package, t.code, t.paths) for t in same] != [(package, digest, all_paths)]:
                state = f"{self._host}:{settings.state_dir}" if self._ledger.local_path else self._ledger.name
                new = Tenant(
                    family, package, settings.project, digest, all_paths, self._token, self._checkout, state
                )
                listed = [*(tenant for tenant in listed if tenant not in same), new]
        return listed


def _places_of_list(root: str) -> list[str]:
    """In a store, outside `root_dir` if the credentials reach that far, since a load takes all under a prefix."""
    inside = f"{root}/{NOTES_FOLDER}/{_LIST}"
    scheme, _, rest = root.partition("://")
    host, _, key = rest.partition("/")
    if not key or scheme == "file":
        return [inside]
    above = f"{scheme}://{host}" if scheme.startswith(_BUCKETS) else root.rpartition("/")[0]
    return [f"{above}/{NOTES_FOLDER}/{_LIST}-{xxh3_64_hexdigest(key.encode())}", inside]
