"""What needs what, by task and by class: from `requires()`, and from what the ledger has seen."""

from collections import Counter
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import NamedTuple

from tidewheel import clock
from tidewheel._core.settings import Settings
from tidewheel._core.tracebacks import describe, headline, place_in
from tidewheel.engine.graph.loader import TaskLoader, label_of
from tidewheel.engine.graph.requirements import requirements_of, too_many_tasks
from tidewheel.engine.ledger import Ledger, lookups
from tidewheel.errors import EndlessGraphError, LedgerError
from tidewheel.kinds.time.calendar import task_period
from tidewheel.operations.project.catalog import calendar_grain
from tidewheel.operations.running import operating
from tidewheel.operations.selection import Selection, rebuild_all
from tidewheel.operations.variants import Window, significant_values, variants_of
from tidewheel.periods import DAY, last_periods
from tidewheel.task import Task

_DAY = 86400
_HORIZON = 400 * _DAY
"""How long after a task its dependants are looked for in the code. The ledger's have no such limit."""
_SAMPLES = 50
"""How many tasks of each class stand for it."""


class Links(NamedTuple):
    """A directed graph, of task ids or of families."""

    needs: dict[str, list[str]]
    """Every member is a key."""
    labels: dict[str, str]
    problems: dict[str, str]
    """For each family whose requirements cannot be found: why."""
    is_of_classes: bool = False

    def notes(self) -> list[str]:
        return [f"what {family} needs is unknown: {why}" for family, why in self.problems.items()]

    def reversed(self) -> "Links":
        needed_by: dict[str, list[str]] = {key: [] for key in self.needs}
        for key, needed in self.needs.items():
            for other in needed:
                needed_by[other].append(key)
        return self._replace(needs=needed_by)

    def distances(self, roots: Iterable[str]) -> dict[str, int]:
        """The roots and all that they lead to, nearest first."""
        found = dict.fromkeys(roots, 0)
        queue = list(found)
        for key in queue:  # grows as it goes
            for other in self.needs.get(key, ()):
                if other not in found:
                    found[other] = found[key] + 1
                    queue.append(other)
        return found

    def behind(self, roots: Iterable[str], depth: int | None = None) -> "Links":
        kept = {key: steps for key, steps in self.distances(roots).items() if depth is None or steps <= depth}
        return self._replace(needs={key: self.needs[key] if kept[key] != depth else [] for key in kept})


def _in_a_line(error: Exception) -> str:
    description = describe(error)
    return headline(description) + place_in(description)


class LinkFinder:
    """Collects tasks and their requirements, level by level. A cycle is just one more link."""

    def __init__(self, settings: Settings, ledger: Ledger) -> None:
        self.tasks: dict[str, Task] = {}
        self.needs: dict[str, list[str]] = {}
        self.problems: dict[str, str] = {}
        self._loader = TaskLoader()
        self._ledger, self._limit = ledger, settings.max_tasks

    def add(self, roots: Iterable[Task], opens: Callable[[Task], bool], depth: int | None = None) -> None:
        level, steps = {task.task_id: task for task in roots}, 0
        while level:
            self.tasks.update(level)
            if len(self.tasks) > self._limit:
                raise too_many_tasks(self._limit, label_of(next(reversed(level.values()))))
            opened = [t for key, t in level.items() if key not in self.needs and steps != depth and opens(t)]
            records = self._ledger.records([task.task_id for task in opened])
            level, steps = {}, steps + 1
            for task in opened:
                record = records.get(task.task_id)
                yielded = self._loader.yields_of(task, record)[0] if record else []
                needed = {other.task_id: other for other in (*self._requirements(task), *yielded)}
                self.needs[task.task_id] = list(needed)
                level.update(needed)

    def _requirements(self, task: Task) -> list[Task]:
        try:
            return requirements_of(task)[0]
        except EndlessGraphError:
            raise
        except Exception as error:
            self.problems.setdefault(task.task_family, f"{label_of(task)}: {_in_a_line(error)}")
            return []

    def tasks_of(
        self, cls: type[Task], window: Window | None, most: int, params: Mapping[str, str] = {}
    ) -> list[Task]:
        """The class's tasks in the window, by default in its last finished period."""
        try:
            if window is None:
                period = last_periods(calendar_grain(cls) or DAY, 1)[0]
                window = Window(period.start_time, period.end_time)
            variants, _ = variants_of(Selection(cls, params), window, self._ledger, most)
        except LedgerError:
            raise
        except Exception as error:
            self.problems.setdefault(cls.get_task_family(), _in_a_line(error))
            return []
        return [task for variant in variants for task in variant.tasks]

    def likely_dependants(self, task: Task, cls: type[Task], window: Window, most: int) -> list[Task]:
        """Some of the class's tasks in the window, and among them those that share the task's values."""
        parameters = cls.task_signature().parameters
        shared = {name: text for name, text in significant_values(task).items() if name in parameters}
        found = self.tasks_of(cls, window, most)
        is_cut = len({tuple(significant_values(other).values()) for other in found}) >= most
        return found + self.tasks_of(cls, window, most, shared) if shared and is_cut else found

    def links(self) -> Links:
        labels = {key: label_of(task) for key, task in self.tasks.items()}
        return Links({key: self.needs.get(key, []) for key in self.tasks}, labels, self.problems)


def task_links(tasks: Sequence[Task], settings: Settings, depth: int | None = None) -> Links:
    """The tasks and all that they need, with what they yielded when they last ran."""
    with operating(settings, read_only=True) as ledger:
        walk = LinkFinder(settings, ledger)
        walk.add(tasks, lambda _: True, depth)
        return walk.links()


def class_links(classes: Sequence[type[Task]], settings: Settings) -> Links:
    """Which families need which, going by each class's latest period and its latest records."""
    with operating(settings, read_only=True) as ledger:
        walk = LinkFinder(settings, ledger)
        opened: Counter[str] = Counter()

        def opens(task: Task) -> bool:
            opened[task.task_family] += 1
            return task.task_id in sampled or opened[task.task_family] <= _SAMPLES

        roots = [task for cls in classes for task in walk.tasks_of(cls, None, _SAMPLES)]
        for cls in classes:
            roots += rebuild_all(lookups.latest_recorded(ledger, cls.get_task_family(), _SAMPLES))[0]
        sampled = {task.task_id for task in roots}
        walk.add(roots, opens)
    needs: dict[str, dict[str, None]] = {cls.get_task_family(): {} for cls in classes}
    for key, task in walk.tasks.items():
        families = (walk.tasks[other].task_family for other in walk.needs.get(key, ()))
        needs.setdefault(task.task_family, {}).update(dict.fromkeys(families))
    for family in needs.keys() - opened.keys():
        walk.problems.setdefault(family, "it needs parameter values, and no run has given any yet")
    labels = {family: family for family in needs}
    return Links({key: list(needed) for key, needed in needs.items()}, labels, walk.problems, True)


class Relative(NamedTuple):
    task: Task
    distance: int
    """1 for a direct requirement or dependant."""


class Lineage(NamedTuple):
    needs: list[Relative]
    needed_by: list[Relative]
    notes: list[str]


def lineage(tasks: Sequence[Task], classes: Sequence[type[Task]], settings: Settings) -> Lineage:
    """All that these tasks need, and all that needs them, whether or not it has run yet."""
    keys = [task.task_id for task in tasks]
    with operating(settings, read_only=True) as ledger:
        walk = LinkFinder(settings, ledger)
        walk.add(tasks, lambda _: True)
        window = _window_after(tasks)
        candidates = [
            other for cls in classes for other in walk.likely_dependants(tasks[0], cls, window, _SAMPLES)
        ]
        walk.add(candidates, lambda task: (period := task_period(task)) is None or window.touches(period))
        links = walk.links()
        needed_by = links.reversed().needs
        below: dict[str, int] = dict.fromkeys(keys, 0)
        level, steps = keys, 0
        while level:
            found = [*(other for key in level for other in needed_by.get(key, ())), *ledger.dependants(level)]
            level, steps = [key for key in dict.fromkeys(found) if key not in below], steps + 1
            below.update(dict.fromkeys(level, steps))
        unknown = ledger.references([key for key in below if key not in walk.tasks])
        recorded, notes = rebuild_all(list(unknown.values()))
    known = walk.tasks | {task.task_id: task for task in recorded}
    notes += links.notes()
    return Lineage(_relatives(links.distances(keys), known), _relatives(below, known), notes)


def _window_after(tasks: Sequence[Task]) -> Window:
    now = clock.now()
    periods = [period for task in tasks if (period := task_period(task))]
    if not periods:
        return Window(now - 7 * _DAY, now)
    end = max(period.end_time for period in periods)
    return Window(min(period.start_time for period in periods), max(end, min(now, end + _HORIZON)))


def _relatives(distances: Mapping[str, int], known: Mapping[str, Task]) -> list[Relative]:
    return [Relative(known[key], steps) for key, steps in distances.items() if steps and key in known]
