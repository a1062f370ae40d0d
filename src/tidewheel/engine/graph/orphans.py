"""Keeps a task from being done again when the ledger shows that its result is there, under another name."""

import os
from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import cached_property
from typing import TYPE_CHECKING

from tidewheel._core import renames
from tidewheel._core.redaction import MASK
from tidewheel._core.settings import Settings
from tidewheel._core.signature import Signature, task_id_str
from tidewheel._core.state_place import is_within
from tidewheel._witness.frames import PROJECT, roles
from tidewheel.engine.code import CodePrint
from tidewheel.engine.graph.addresses import Addresses, is_local
from tidewheel.engine.graph.node import CALLED, Node
from tidewheel.engine.ledger import Ledger
from tidewheel.engine.ledger.outcomes import Outcome
from tidewheel.engine.ledger.rows import Evidence, Origin, Record, TaskRef
from tidewheel.errors import UsageError
from tidewheel.task_register import Register

if TYPE_CHECKING:
    from tidewheel.engine.code.task_code import TaskCode
    from tidewheel.engine.graph.predecessors import Predecessors

_SAMPLE = 20
_REFERENCE = "task, module, family, params, period"
_LAST_OUTCOME = "SELECT outcome FROM attempts WHERE task = ? ORDER BY id DESC LIMIT 1"
_ITSELF = "<class>"
_NAMING = ("__name__", "__qualname__", "task_family", "get_task_family", "task_clsname")
Finding = tuple[Node, str]


class Orphans:
    """The ledger is asked about each class, and about its tasks only once that has given cause."""

    def __init__(
        self, ledger: Ledger, addresses: Addresses, code_of: Callable[[Node], CodePrint | None]
    ) -> None:
        self._ledger = ledger
        self._addresses = addresses
        self._code_of = code_of
        self._evidence = ledger.evidence()
        self._samples: dict[tuple[str, str], list[TaskRef]] = {}
        self.in_doubt: dict[Node, str] = {}
        """Tasks that may run only if they turn out to have no side effect, with what to do if they have one."""

    def among(self, missing: Sequence[Node]) -> Iterator[Finding]:
        """Of incomplete tasks, those whose work was done under another id, with what to do."""
        by_class: dict[type, list[Node]] = {}
        for node in missing if self._evidence else ():
            if node.record is None and (node.addresses or node.traits.own_complete):
                by_class.setdefault(node.traits.cls, []).append(node)
        for cls, nodes in by_class.items():
            if nodes[0].task.code_class() is cls:  # another library's tasks cannot make these declarations
                yield from self._under_previous_name(nodes)
                yield from self._without_new_parameter(nodes)

    def refuse_other_default(self, signature: Signature) -> None:
        """Results with no value in their names must not come to stand for another one."""
        identifying, omitted = dict(signature.identifying), signature.omitted
        for ref in (*self._sample(signature.family), *self._sample(signature.family, "DESC")):
            texts = {n: text for n, text in ref.params.items() if n in identifying and omitted.get(n) != text}
            for name in omitted.keys() & texts.keys():
                ending = task_id_str("", {other: text for other, text in texts.items() if other != name})
                if ref.key.endswith(ending) and MASK not in texts[name]:
                    raise UsageError(
                        f"{signature.family}: '{name}' has omit_default=True, and its results were made with the "
                        f"default {texts[name]!r}. They would now pass for {omitted[name]!r}. Put the default "
                        f"back, and set {name} under [{signature.family}] in the settings."
                    )

    def left_in(self, folder: str, missing: Sequence[Node]) -> Iterator[Finding]:
        """Those whose relative paths began in the folder that the program was started in, as they did in 0.1.0."""
        import shlex

        path = self._addresses.path
        former = {
            self._addresses.local(os.path.join(folder, address)): (node, address)
            for node in missing
            for address in node.addresses
            if is_local(address) and not os.path.isabs(address)
        }
        for old, owner in self._ledger.owners(list(former)).items():
            node, address = former[old]
            if owner == node.key and os.path.lexists(path(old)) and not os.path.lexists(path(address)):
                parent, source, goal = map(
                    shlex.quote, (os.path.dirname(path(address)), path(old), path(address))
                )
                yield node, (
                    f"Its result is at {old}, but a relative path starts at the project's root. Write the path "
                    f"from there in output(), or move the result: mkdir -p {parent} && mv {source} {goal}"
                )  # fmt: skip

    def in_other_checkout(self, missing: Sequence[Node], settings: Settings) -> Iterator[Finding]:
        """Those that had a side effect, and left their proof of it in a checkout, though the ledger serves many."""
        root, state = self._addresses.checkout
        for node in () if is_within(state, root) else missing:
            record = node.record
            if not record or record.retired or node.need is not CALLED or node.traits.own_complete:
                continue
            effect = self._evidence.get(node.traits.family, Evidence.HARMLESS)
            if not (node.task.may_have_side_effects or (record.inputs and effect not in set(Evidence))):
                continue
            policy = node.traits.declared_policy(node.task)
            if (
                (policy and policy.name == "auto")
                or not record.addresses
                or record.addresses != node.addresses
            ):
                continue
            inside = (
                is_local(a) and not os.path.isabs(self._addresses.behind_links(a)) for a in node.addresses
            )
            if all(inside) and self._ledger.query(_LAST_OUTCOME, [node.key]) != [(Outcome.CLEANED,)]:
                yield node, (
                    f"It was done, perhaps in another checkout, but {node.addresses[0]} is not in this one. It may "
                    "have side effects, so it is not repeated unasked. Copy the file here, `accept` the task "
                    f"without it, or `rerun` it. Outputs under {settings.root_dir} serve every checkout."
                )  # fmt: skip

    def _under_previous_name(self, nodes: list[Node]) -> Iterator[Finding]:
        first = nodes[0]
        family, own = first.traits.family, first.task.task_signature().id_family
        declared = renames.declaration_of(first.traits.cls)
        if (declared is not None and not declared) or not renames.is_defined(first.traits.cls):
            return
        defined = {cls.get_task_family() for cls in Register.classes if renames.is_defined(cls)}
        absent = (
            old
            for old in self._evidence.keys() - defined - {own}
            if renames.current_name(old) in (old, family)
        )
        gone = sorted(filter(self._is_gone, absent))
        if not gone or self._has_settled(family):
            return
        advised: set[Node] = set()
        for old in gone:
            keys = {node.key.replace(own, old, 1): node for node in nodes}
            found = list(self._done_before(keys, old))
            if found and self._has_same_code(found[0][0], old, found[0][1]):
                advised.update(node for node, _ in found)
                claim = f"{family} seems to be {old} under a new name, and would do its work again."
                yield from ((node, _with_declaration(claim, family, old)) for node, _ in found)
        others = [node for node in nodes if node not in advised]
        gone = [old for old in gone if old not in renames.names_of(family)]
        predecessors = self._predecessors.of(others, self._code_of(first), gone) if others and gone else {}
        for node, (old, record, would_repeat) in predecessors.items():
            if not record.retired and not self._is_left(record):  # so the old class would have run again too
                continue
            claim = (
                f"{family} may be {old} under a new name, and would repeat the side effects that {old} had."
            )
            if would_repeat and node.need is CALLED:
                yield node, _with_declaration(claim, family, old)
            else:
                self.in_doubt[node] = _with_declaration(claim, family, old)

    @cached_property
    def _predecessors(self) -> "Predecessors":
        from tidewheel.engine.graph.predecessors import Predecessors

        return Predecessors(self._ledger, self._addresses.checkout[0], self._evidence)

    def _without_new_parameter(self, nodes: list[Node]) -> Iterator[Finding]:
        signature = nodes[0].task.task_signature()
        defaults = signature.undeclared_defaults()
        if not defaults or _names_its_outputs(nodes[0]):
            return
        sample = self._sample(signature.family)
        for new in {tuple(name for name in defaults if name not in ref.params) for ref in sample} - {()}:
            if self._has_settled(signature.family, new):
                continue
            keys = {}
            for node in nodes:
                texts = signature.naming_texts(node.task.param_kwargs)
                if all(texts.pop(name) == defaults[name] for name in new):
                    name = signature.name_in(ending := task_id_str("", texts))
                    keys[node.key.partition(signature.id_family)[0] + name + ending] = node
            for node, _ in self._done_before(keys, signature.family):
                yield node, (
                    f"{signature.family} was done before it had {' and '.join(map(repr, new))}, and would do its "
                    "work again. If the old results are those of the default value, keep them: add "
                    "omit_default=True to the parameter. To make new ones, add: omit_default=False"
                )  # fmt: skip

    def _done_before(self, keys: Mapping[str, Node], family: str) -> Iterator[tuple[Node, Record]]:
        """Only work that cannot simply be repeated: that of a source, or one with a side effect."""
        seen = [self._evidence[name] for name in renames.names_of(family) if name in self._evidence]
        is_harmless = Evidence.HARMLESS in seen and set(seen) <= set(Evidence)
        for key, record in self._ledger.records(list(keys)).items():
            are_local = all(map(is_local, record.addresses))
            if record.origin == Origin.EXTERNAL or not record.addresses or not keys[key].addresses:
                continue
            if record.inputs and is_harmless and are_local and not record.retired:
                continue
            if keys[key].need is not CALLED and not self._ledger.dependants([key]):
                continue
            if record.retired or (self._is_left(record) and record.addresses != keys[key].addresses):
                yield keys[key], record

    def _is_left(self, record: Record) -> bool:
        """As far as can be told without its targets."""
        are_local = all(map(is_local, record.addresses))
        return not are_local or all(os.path.lexists(self._addresses.path(a)) for a in record.addresses)

    def _has_settled(self, family: str, parameters: Sequence[str] = ()) -> bool:
        """It already ran under this name, or with these parameters, in a release that had no such declarations."""
        test, names = self._ledger.family_test(family)
        for name in parameters:
            test, names = f"{test} AND params LIKE ?", [*names, f'%"{name}"%']
        sql = f"SELECT task FROM records WHERE {test} ORDER BY period LIMIT {_SAMPLE}"
        records = self._ledger.records([key for (key,) in self._ledger.query(sql, names)])
        return any(record.made is None for record in records.values())

    def _sample(self, family: str, order: str = "ASC") -> list[TaskRef]:
        if (family, order) not in self._samples:
            test, names = self._ledger.family_test(family)
            sql = f"SELECT {_REFERENCE} FROM records WHERE {test} ORDER BY period {order} LIMIT {_SAMPLE}"
            self._samples[family, order] = list(map(self._ledger.reference, self._ledger.query(sql, names)))
        return self._samples[family, order]

    def _is_gone(self, family: str) -> bool:
        sample = self._sample(family)
        return bool(sample) and self._predecessors.is_gone(family, sample[0].module)

    def _has_same_code(self, node: Node, old: str, record: Record) -> bool:
        code = self._code_of(node)
        if not code or not record.code:
            return False
        if code.fact("uses_its_name", _uses_its_name, False):
            return False
        if code.matches(record.code):
            return True
        module = node.task.task_module
        before = _within(module, old.rpartition(".")[2], self._ledger.code_parts(record.code))
        now = _within(module, node.traits.cls.__name__, code.parts)
        return before == now and any(part.startswith(f"{_ITSELF}.") for part in now)


def _with_declaration(claim: str, family: str, old: str) -> str:
    line = ", ".join(f'"{name}"' for name in dict.fromkeys([old, *renames.declared_names(family)]))
    return (
        f"{claim} To keep the files and history of {old}, add to the class: previous_names = [{line}]. "
        "If it is a new task, add: previous_names = []"
    )


def _names_its_outputs(node: Node) -> bool:
    """Its own `output()` puts a new parameter in the path on purpose, and `omit_default` would not take it out."""
    code = getattr(getattr(node.traits.cls, "output", None), "__code__", None)
    return code is not None and roles[code.co_filename] == PROJECT and "task_id" not in code.co_names


def _within(module: str, name: str, parts: Mapping[str, str]) -> dict[str, str]:
    """A class's code without its name. What it uses from other modules may have been edited since."""
    found = {}
    for part, digest in parts.items():
        _, is_own, member = part.partition(f".{name}.")
        if is_own:
            found[f"{_ITSELF}.{member}"] = digest
        elif not part.endswith((f".{name}", f".{name} (name)")):
            found[part] = digest if part.startswith(f"{module}.") else ""
    return found


def _uses_its_name(code: "TaskCode") -> bool:
    """Then the same code does other work under another name."""
    import ast

    from tidewheel.engine.code.reach import statements_of

    work = (node for _, node in statements_of(code) if getattr(node, "name", None) != "output")
    return any(getattr(node, "attr", None) in _NAMING for statement in work for node in ast.walk(statement))
