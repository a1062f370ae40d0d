"""The versions of the libraries that made a result, beside those of today."""

import re
import sys
from collections.abc import Sequence
from importlib.metadata import packages_distributions
from typing import NamedTuple

from tidewheel._core.settings import Settings
from tidewheel.engine.code import CodeIndex
from tidewheel.engine.ledger import libraries
from tidewheel.operations.running import operating
from tidewheel.task import Task


class MadeWith(NamedTuple):
    versions: dict[str, str]
    """Of all that was installed then."""
    used: list[str]
    """Python, and the libraries that the task's code names."""
    changed: dict[str, str | None]
    """Today's version, where it is another. None if the library is gone."""

    def lines(self) -> list[str]:
        def told(name: str) -> str:
            now = f" (now {self.changed[name] or 'gone'})" if name in self.changed else ""
            return f"{name} {self.versions[name]}{now}"

        others = ", ".join(told(name) for name in self.changed if name not in self.used)
        return [
            f"made with: {', '.join(map(told, self.used))}",
            *[f"also changed since: {others}"] * bool(others),
        ]


def made_with(tasks: Sequence[Task], settings: Settings) -> dict[str, MadeWith]:
    """By id, for those tasks of one class whose runs noted it."""
    with operating(settings, read_only=True) as ledger:
        records = ledger.records([task.task_id for task in tasks])
        runs = {key: record.token.rpartition(".")[0] for key, record in records.items()}
        then = {run: versions for run in set(runs.values()) if (versions := libraries.of_run(ledger, run))}
    if not then:
        return {}
    now, named = libraries.installed(), _named_by(type(tasks[0]), settings)
    found = {
        run: MadeWith(
            versions,
            ["python", *sorted(named.intersection(versions))],
            {name: now.get(name) for name, version in versions.items() if now.get(name) != version},
        )
        for run, versions in then.items()
    }
    return {key: found[run] for key, run in runs.items() if run in found}


def _named_by(cls: type[Task], settings: Settings) -> set[str]:
    code = CodeIndex(settings.root).code(cls)
    packages = (code.work.packages() if code else set()) - sys.stdlib_module_names - {"tidewheel"}
    known = packages_distributions() if packages else {}
    return {
        re.sub(r"[-.]", "_", name.lower()) for package in packages for name in known.get(package, [package])
    }
