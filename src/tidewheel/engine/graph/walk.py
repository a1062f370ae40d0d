"""The walk from the requested tasks to all that is behind them, and rule A's reach."""

from collections.abc import Callable, Iterable, Sequence
from types import MethodType
from typing import TYPE_CHECKING

from tidewheel._core.lazy_attribute import lazy_attribute
from tidewheel._core.links import AS_OF, OPTIONAL
from tidewheel._core.project_root import started_in
from tidewheel._core.settings import Settings
from tidewheel._core.tracebacks import describe
from tidewheel._core.traits import is_external
from tidewheel.engine.code import CodeIndex, CodePrint
from tidewheel.engine.graph import times
from tidewheel.engine.graph.addresses import Addresses, is_local
from tidewheel.engine.graph.links import links_of
from tidewheel.engine.graph.loader import TaskLoader
from tidewheel.engine.graph.node import CALLED, DEMANDED, EXAMINED, NOTHING, REACHED, Links, Node, sources_of
from tidewheel.engine.graph.observe import Observer
from tidewheel.engine.graph.order import put_in_order
from tidewheel.engine.graph.ownership import Ownership, two_writers
from tidewheel.engine.graph.read_ahead import ReadAhead
from tidewheel.engine.graph.reads import Reads
from tidewheel.engine.graph.records import Records
from tidewheel.engine.graph.request import Request
from tidewheel.engine.graph.requirements import requirements_of, too_many_tasks
from tidewheel.engine.graph.traits import Traits
from tidewheel.engine.ledger import Ledger
from tidewheel.engine.ledger.rows import Mark, Origin
from tidewheel.errors import EndlessGraphError, GraphError
from tidewheel.event import Event
from tidewheel.task import Task

if TYPE_CHECKING:
    from tidewheel.engine.graph.orphans import Orphans
    from tidewheel.engine.graph.outputs import Outputs
    from tidewheel.engine.graph.undated import Rivals


class Graph:
    """With `within`, the walk looks only one step beyond the tasks for which that is true."""

    def __init__(
        self,
        settings: Settings,
        ledger: Ledger,
        within: Callable[[Task], bool] | None = None,
        addresses: Addresses | None = None,
    ) -> None:
        self.ledger = ledger
        self.addresses = addresses or Addresses(settings)
        self.records = Records(ledger)
        self.ownership = Ownership(self.addresses, self.records, ledger)
        self.observer = Observer(self.addresses, self.ownership)
        self.loader = TaskLoader()
        self.is_deep = settings.check != "exists"
        self.is_survey = within is not None
        self.outside: set[Node] = set()
        self.request = Request()
        self.outgrown: set[Node] = set()
        """Tasks that keep their old code, and so lack requirements that today's has."""
        self.perhaps_renamed: dict[Node, str] = {}
        """Their attempts are guarded. One that is stopped fails with this advice."""
        self.has_links = False
        self.nodes: dict[str, Node] = {}
        self.order: list[Node] = []
        """Requirements before their dependants."""
        self.traits: dict[type, Traits] = {}
        self.codes: dict[type, CodePrint | None] = {}
        self._settings = settings
        self._within = within
        self._code_index = CodeIndex(settings.root, settings.state_dir)
        self.reads = Reads(settings, self.addresses.of_reads(), self.ownership, self._code_index, ledger)
        self._uninspected: list[Node] = []
        self._unexplored: list[Node] = []
        self._checked_for_writers: dict[str, int] = {}

    @lazy_attribute
    def outputs(self) -> "Outputs":
        from tidewheel.engine.graph.outputs import Outputs

        return Outputs(self.addresses, self.ownership, self.records)

    @lazy_attribute
    def rivals(self) -> "Rivals":
        from tidewheel.engine.graph.undated import Rivals

        return Rivals(self.order)

    def node_for(self, task: Task) -> Node:
        node = self.nodes.get(task.task_id)
        if node is None:
            node = self.nodes[task.task_id] = Node(task, self._traits_of(task))
            self._uninspected.append(node)
        elif node.task is not task:
            self._reconcile(node, task)
        return node

    def nodes_for(self, tasks: Sequence[Task]) -> list[Node]:
        nodes = []
        for task in tasks:
            if not (node := self.node_for(task)).traits.is_no_requirement:
                nodes.append(node)
        return list(dict.fromkeys(nodes)) if len(nodes) > 1 else nodes[:]  # a copy has no room to spare

    def _traits_of(self, task: Task) -> Traits:
        if type(task.complete) is not MethodType:  # replaced on the instance, as tests do
            return Traits(task, self._settings)
        if (traits := self.traits.get(type(task))) is None:
            traits = self.traits[type(task)] = Traits(task, self._settings)
            if (signature := task.task_signature()).omitted:
                self._orphans.refuse_other_default(signature)
        return traits

    def _reconcile(self, node: Node, task: Task) -> None:
        """Another object with the same id: the same task, its external copy, or a clash of names."""
        if is_external(task):
            return
        if not node.is_external and node.task.task_module != task.task_module:
            raise GraphError(
                f"{node.label} is defined in both {node.task.task_module} and {task.task_module}. "
                "Give one of the classes a task_namespace."
            )
        if node.is_external and node.rank == -1:
            node.task, node.traits, node.is_external = task, self._traits_of(task), False
            if node.need is not EXAMINED:
                node.need = EXAMINED
                self.reach([node])
            self._unexplored.append(node)

    def code_print(self, node: Node) -> CodePrint | None:
        cls = node.traits.cls
        if cls not in self.codes:
            self.codes[cls] = self._code_index.fingerprint(cls)
        return self.codes[cls]

    def save_codes(self) -> None:
        self._code_index.save()

    def code_of(self, node: Node) -> str | None:
        code = self.codes.get(node.traits.cls) or self.code_print(node)
        return code.digest if code else None

    def checks_of(self, node: Node) -> str | None:
        """The fingerprint of its `verify` methods."""
        if not node.traits.checks:
            return None
        code = self.code_print(node)
        return (code and code.checks) or " ".join(node.traits.checks)

    def require_home_for(self, nodes: Sequence[Node]) -> None:
        """Refuse local outputs if the ledger describes those of another folder."""
        if not self.ledger.is_home and any(
            is_local(a) for n in nodes if not n.is_external for a in n.addresses
        ):
            self.ledger.require_home()

    # The walk

    def grow(self, roots: Sequence[Node]) -> list[Node]:
        """Walk from `roots`. Gives the new members, in order."""
        self.inspect()
        self._unexplored += roots
        touched, ahead = list(roots), ReadAhead(self.ledger)
        while self._unexplored:  # level by level, so that each store is asked about many targets at once
            level, self._unexplored = self._unexplored, []
            opened = [node for node in level if not node.is_expanded and self._open(node)]
            self.inspect(ahead)
            called: list[Node] = []
            for node in opened:
                if node.record is None and node.seen.complete and self.lacks_a_requirement(node):
                    node.is_boundary, node.is_expanded = True, False
                    node.deps = node.required = NOTHING
                    continue
                if node.rank >= 0:
                    touched += node.deps
                self._unexplored += node.deps
                if node.links and node.record and self.request.tasks:
                    self._reach_what_has_appeared(node)
                if node.need is CALLED:
                    if node.traits.has_listeners:
                        self._announce_requirements(node)
                    called += node.deps
            if called:
                self.reach(called[::-1])
        added = put_in_order(self.order, touched)
        if self.is_deep:
            self.observer.read_fully(added)
        if self.ownership.shared and not self.is_survey:  # a survey's periods are not to run together
            self._refuse_two_writers()
        if missing := [
            n for n in added if not n.seen.complete and not (n.is_external or n.marks or n.traits.is_wrapper)
        ]:
            self._refuse_orphaning(missing)
        return added

    @lazy_attribute
    def _orphans(self) -> "Orphans":
        from tidewheel.engine.graph.orphans import Orphans

        return Orphans(self.ledger, self.addresses, self.code_print)

    def _refuse_orphaning(self, missing: list[Node]) -> None:
        findings = [*self._orphans.among(missing), *self._orphans.in_other_checkout(missing, self._settings)]
        if (folder := started_in()) != self._settings.root:
            findings += self._orphans.left_in(folder, missing)
        for node, advice in findings:
            self.observer.failed(node, advice)
        self.perhaps_renamed = self._orphans.in_doubt

    def _reach_what_has_appeared(self, node: Node) -> None:
        """A result that was made without an optional requirement calls for it once it can be made."""
        assert node.links is not None and node.record is not None
        links, had = node.links.by_id, node.record.inputs
        new = [dep for dep in node.deps if links.get(dep.key) == OPTIONAL and dep.key not in had]
        self.reach(new, only_new=True)

    def inspect(self, ahead: ReadAhead | None = None) -> None:
        """Load the record of each new node, and look at its outputs."""
        nodes, self._uninspected = self._uninspected, []
        if len(self.nodes) > self._settings.max_tasks:
            raise too_many_tasks(self._settings.max_tasks, nodes[-1].label)
        located = []
        for node in nodes:
            if not node.traits.is_wrapper:
                try:
                    found = self.addresses.locate(node.task, node.traits.private, node.is_external)
                except Exception as error:
                    self.observer.failed(node, describe(error))
                    continue
                node.targets, node.addresses = found
                self.ownership.add(node)
                located.append(node)
        self.refresh(located, False, ahead)
        if self.ledger.tenants:
            self.ledger.tenants.admit(located, self.code_print)

    def relocate(self, node: Node) -> None:
        """In a trial, its `output()` now gives places that nothing has written."""
        node.targets, node.addresses = self.addresses.locate(node.task, node.traits.private, False)
        self.ownership.add(node)
        self.records.replace(node, None, ())
        self.observer.observe([node])

    def refresh(self, nodes: Sequence[Node], enter: bool = True, ahead: ReadAhead | None = None) -> None:
        if nodes:
            self.records.load(nodes, ahead)
            self.observer.observe(nodes, read=self.is_deep, enter=enter)
            self.records.drop_outdated(nodes)

    def _open(self, node: Node) -> bool:
        """Find a node's requirements, if they are to be examined."""
        is_wrapper, is_called = node.traits.is_wrapper, node.need is CALLED
        if self._within and not is_wrapper and not self._within(node.task):
            self.outside.add(node)
            return False
        if node.is_external or node.seen.error or node.requires_error or (node.not_yet and is_called):
            return False
        if node.traits.has_rules and not node.seen.complete and self._is_out_of_time(node):
            return False
        if not (is_called or is_wrapper or (node.marks and Mark.FORCED in node.marks)):
            record = node.record
            if node.is_boundary or (not self.is_deep and node.need is not DEMANDED):
                return False
            if record is not None and (
                record.origin == "boundary" or (record.retired and not node.seen.complete)
            ):
                node.is_boundary = record.origin == Origin.BOUNDARY
                return False
        if not self._find_requirements(node):
            return False
        if (node.traits.has_rules or self._settings.rebuild_since) and self.keeps_old_code(node):
            self._leave_out_new_requirements(node)
        return True

    def _is_out_of_time(self, node: Node) -> bool:
        """Then its requirements are not run for it."""
        timing = times.timing(node)
        return timing is not None and bool(timing.missed or timing.not_begun)

    def keeps_old_code(self, node: Node) -> bool:
        return times.keeps_old_code(node, self._settings.rebuild_since)

    def has_other_code(self, node: Node) -> bool:
        """Than its record has."""
        code, then = self.code_print(node), node.record.code if node.record else None
        return bool(code and then and not code.matches(then))

    def _leave_out_new_requirements(self, node: Node) -> None:
        assert node.record is not None
        had, links = node.record.inputs, node.links.by_id if node.links else {}
        # A record has no `as_of` input, nor an optional one that was not there.
        new = {
            dep
            for dep in node.deps
            if not (dep.key in had or dep.traits.is_wrapper or links.get(dep.key, 0) & AS_OF)
        }
        if new and self.has_other_code(node):
            node.deps = node.required = [dep for dep in node.deps if dep not in new]
            if any(dep.key not in links for dep in new):
                self.outgrown.add(node)

    def _find_requirements(self, node: Node) -> bool:
        try:
            tasks, links = requirements_of(node.task)
            if links:
                unbegun = {
                    t.task_id for t in tasks if links.get(t.task_id, 0) & OPTIONAL and times.has_not_begun(t)
                }
                tasks = [task for task in tasks if task.task_id not in unbegun]
                node.links, self.has_links = Links(links, unbegun), True
        except EndlessGraphError:
            raise
        except Exception as error:
            where = f"requires() of {node.label}: " if isinstance(error, GraphError) else ""
            node.requires_error = where + describe(error)
            node.task.trigger_event(Event.BROKEN_TASK, node.task, error)
            return False
        node.deps = node.required = self.nodes_for(tasks) if tasks else NOTHING
        node.is_expanded, node.is_boundary = True, False
        return True

    def peek(self, *nodes: Node) -> None:
        """Find the nodes' requirements and look at them, without walking any further."""
        opened = [n for n in nodes if not n.is_external and not n.is_expanded and self._find_requirements(n)]
        self.inspect()
        for node in opened:
            self._peek_through_wrappers(node)

    def _peek_through_wrappers(self, node: Node) -> None:
        wrappers = [dep for dep in node.deps if dep.traits.is_wrapper]
        seen = set(wrappers)
        for wrapper in wrappers:
            if not wrapper.is_expanded and not wrapper.requires_error and self._find_requirements(wrapper):
                wrapper.is_expanded = False  # only peeked at
                self.inspect()
            inner = [dep for dep in wrapper.deps if dep.traits.is_wrapper and dep not in seen]
            seen.update(inner)
            wrappers += inner

    def lacks_a_requirement(self, node: Node) -> bool:
        """It is complete, and a requirement is missing. With no record, that makes it a boundary."""
        if not node.seen.complete or node.marks or node.traits.is_wrapper:
            return False
        self._peek_through_wrappers(node)
        links = links_of(node) if self.has_links else {}
        return any(
            not source.seen.complete and not source.has_nothing_to_show and not source.seen.error
            for source in sources_of(node.deps)
            if source not in links
        )

    # Changes to requirements

    def add_yielded(self, node: Node, yielded: list[Node]) -> None:
        if node.deps is node.required:
            node.deps = list(node.required)
        node.deps += yielded

    def forget_yielded(self, node: Node) -> None:
        node.deps = node.required

    def merge(self, members: list[Node]) -> list[Node]:
        """The node that does the work of a batch, followed by the other members."""
        first = members[0]
        merged = self.node_for(first.task.merge_batch([member.task for member in members]))
        if merged not in members:
            if merged.rank >= 0:  # it has a turn of its own in this graph
                return [first]
            self.inspect()
            merged.deps = merged.required = list(dict.fromkeys(d for member in members for d in member.deps))
            merged.need = first.need
        return [merged, *(member for member in members if member is not merged)]

    # Rule A

    def reach(self, nodes: Iterable[Node], only_new: bool = False) -> list[Node]:
        """Apply rule A from these nodes. Gives those that it newly calls for.

        With `only_new` it passes over what was made once and has been removed since.
        """
        called, stack = [], list(nodes)
        while stack:
            node = stack.pop()
            if node.need is CALLED or (only_new and node.record is not None and not node.has_nothing_to_show):
                continue
            is_first, node.need = node.need is not REACHED, REACHED
            if (is_complete := node.is_complete) or node.seen.error:
                if is_first and node.traits.has_listeners:
                    event = Event.DEPENDENCY_PRESENT if is_complete else Event.DEPENDENCY_MISSING
                    node.task.trigger_event(event, node.task)
                continue
            if node.record is not None and node.record.retired and Mark.FORCED not in node.marks:
                continue
            node.need = CALLED
            called.append(node)
            if node.is_external:
                node.task.trigger_event(Event.DEPENDENCY_MISSING, node.task)
            elif (node.traits.may_wait and self.ask_not_yet(node)) or (
                node.traits.has_rules and self._is_out_of_time(node)
            ):
                continue
            elif node.is_expanded:
                self._announce_requirements(node)
                stack += node.deps
            else:
                self._unexplored.append(node)
        return called

    def release(self, node: Node) -> None:
        """Rule A need not run a task that has become complete."""
        if node.need is CALLED:
            node.need = REACHED

    def demand(self, node: Node) -> None:
        node.need = DEMANDED

    def _announce_requirements(self, node: Node) -> None:
        if node.traits.has_listeners:
            for dep in node.deps:
                node.task.trigger_event(Event.DEPENDENCY_DISCOVERED, node.task, dep.task)

    def ask_not_yet(self, node: Node) -> str | None:
        try:
            node.not_yet = node.task.waiting_reason()
        except Exception as error:
            self.observer.failed(node, describe(error))
        return node.not_yet

    # Two writers of one output

    def writers_of(self, address: str) -> list[Node]:
        """The tasks of the graph whose result is at an address, unless their own `complete()` says what it is."""
        return [
            node
            for node in self.ownership.users(address)
            if node.rank >= 0
            and not (node.is_external or node.traits.own_complete or node.traits.shares_paths)
            if (node.is_expanded or node.need is CALLED) and address not in self.ownership.borrowed(node)
        ]

    def _refuse_two_writers(self) -> None:
        """Those that have an output of their own too may only be adding to the shared one. Their attempts tell."""
        for address in self.ownership.shared:
            members = sum(node.rank >= 0 for node in self.ownership.users(address))
            if self._checked_for_writers.get(address) != members:
                self._checked_for_writers[address] = members
                writers = self.writers_of(address)
                if len(writers) > 1 and not (
                    is_local(address) and all(map(self.ownership.may_append, writers))
                ):
                    raise two_writers(writers[0], writers[1], address)
