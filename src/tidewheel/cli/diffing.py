"""The command diff."""

from collections import Counter
from collections.abc import Iterator, Sequence

from tidewheel.cli.arguments import Invocation
from tidewheel.cli.output import timestamp
from tidewheel.errors import UsageError
from tidewheel.operations.diffs import summarise
from tidewheel.operations.diffs.versions import Basis, Change, changes
from tidewheel.operations.project.imports import import_modules
from tidewheel.operations.summary import counted

_MOST_NAMED = 3
_BASES = {
    Basis.SAME: "the rebuild gave the same bytes",
    Basis.FIRST: "nothing was replaced, so there is nothing to compare",
    Basis.GONE: "the version to compare is not in the trash",
    Basis.MISSING: "there is no result now",
    Basis.REJECTED: "this is what the failed attempt would have changed",
}


def do_diff(invocation: Invocation) -> int:
    options = invocation.options
    if options.version and options.run:
        raise UsageError("Give --version or --run, not both.")
    if not (invocation.selection or options.version or options.run):
        raise UsageError("Name a task, a run or a version: tidewheel diff TASK, --run RUN or --version NAME")
    if not invocation.selection:
        import_modules(invocation.settings)
    tasks = invocation.tasks() if invocation.selection else None
    found, notes = changes(tasks, invocation.settings, options.version, options.run)
    if invocation.output.wants_json:
        invocation.output.report({"tasks": [change.as_json() for change in found], "notes": notes})
        return 0
    lines = [summarise((change.task, change.diff) for change in found if change.is_compared)]
    lines += [*_bases(found), *_origins(found), *_other_versions(found), *(f"note: {n}" for n in notes)]
    invocation.output.say("\n".join(filter(None, lines)) or "There is nothing to compare.")
    return 0


def _bases(found: Sequence[Change]) -> Iterator[str]:
    groups: dict[tuple[str, Basis], list[Change]] = {}
    for change in found:
        groups.setdefault((change.ref.family, change.basis), []).append(change)
    for (family, basis), group in groups.items():
        if basis in _BASES:
            which = group[0].ref if len(group) == 1 else counted(len(group), f"{family} task")
            yield f"{which}: {_BASES[basis]}."


def _origins(found: Sequence[Change]) -> Iterator[str]:
    """When the changes were made, since a task's latest may be long ago."""
    versions = [change.version for change in found if change.version and change.basis is Basis.REPLACED]
    runs = {version.name.rpartition(".")[0]: version for version in versions}
    counts = Counter(version.name.rpartition(".")[0] for version in versions)
    for run in sorted(runs, key=lambda run: -runs[run].created)[:_MOST_NAMED]:
        yield (
            f"Compared with {counted(counts[run], 'version')} that run {run} {runs[run].why} at "
            f"{timestamp(runs[run].created)}. To take that run back: tidewheel restore --run {run}"
        )
    if len(runs) > _MOST_NAMED:
        yield f"The other versions are from {counted(len(runs) - _MOST_NAMED, 'earlier run')}."


def _other_versions(found: Sequence[Change]) -> Iterator[str]:
    lines = [
        f"{change.ref} {what} at {timestamp(version.created)}: tidewheel diff --version {version.name}"
        for change in found
        for what, version in (
            ("had a result rejected", change.rejected),
            ("changed earlier,", change.earlier),
        )
        if version
    ]
    yield from lines[:_MOST_NAMED]
    if len(lines) > _MOST_NAMED:
        yield f"... and {len(lines) - _MOST_NAMED} more, which --json lists."
