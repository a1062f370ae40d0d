"""What a task requires, as a flat list."""

from tidewheel._core.links import LooseRequirement
from tidewheel._core.structure import flatten
from tidewheel._core.traits import is_external
from tidewheel.errors import EndlessGraphError
from tidewheel.task import Task, as_task
from tidewheel.task_register import Register


def requirements_of(task: Task) -> tuple[list[Task], dict[str, int] | None]:
    """Also, by id, how those are linked that are not plainly required."""
    if is_external(task):
        return [], None
    given = task.deps()
    tasks = given if type(given) is list else flatten(given)
    found = []
    for other in tasks:
        if not isinstance(type(other), Register):  # quicker than asking Task, which is abstract
            return [t for t in map(as_task, tasks) if t.is_no_requirement is not True], _links_in(tasks)
        if other.is_no_requirement is not True:
            found.append(other)
    return found, None


def _links_in(given: list[object]) -> dict[str, int] | None:
    links: dict[str, int] = {}
    for other in given:
        key, link = as_task(other).task_id, other.link if isinstance(other, LooseRequirement) else 0
        links[key] = links.get(key, link) & link
    return {key: link for key, link in links.items() if link} or None


def too_many_tasks(limit: int, last: str) -> EndlessGraphError:
    return EndlessGraphError(
        f"The graph has more than {limit:,} tasks; the last is {last}. "
        "If a requires() never ends, give it a first period. Otherwise raise the setting max_tasks."
    )
