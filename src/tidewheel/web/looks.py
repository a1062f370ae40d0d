"""How states are shown. A look names both a colour in the style sheet and a sign in the page."""

from collections import Counter
from collections.abc import Iterable
from typing import TYPE_CHECKING

from tidewheel import clock
from tidewheel.kinds.time.calendar import date_parameter_name
from tidewheel.operations.history import PastRun
from tidewheel.operations.reports import State

if TYPE_CHECKING:
    from tidewheel.operations.status import Cell

NOT_DUE = "upcoming"
TROUBLE = ("failed", "held", "stale", "missing", "waiting", "gap")
WORST_FIRST = (
    "failed",
    "held",
    "running",
    "missing",
    "stale",
    "waiting",
    "gap",
    "provisional",
    "done",
    "retired",
    NOT_DUE,
)
_OF_WORDS = {
    "done": ("ran", "passed", "fresh", "accepted", "restored", "checked"),
    "failed": ("timed out", "crashed", "killed", "rejected"),
    "missing": ("blocked", "interrupted", "abandoned", "gone", "not taken back"),
    "held": ("stopped", "may be held"),
    "stale": ("noted", "may be noted"),
    "running": ("will run", "will be checked"),
    "waiting": ("may run", "will run unless held", "held or waiting"),
    "retired": ("cleaned",),
}
_LOOKS = {word: look for look, words in _OF_WORDS.items() for word in (look, *words)}


def of_word(word: str) -> str:
    """For a state or an outcome."""
    return word if word in WORST_FIRST else _LOOKS.get(word, "retired")


def of_cell(cell: "Cell") -> str:
    if cell.state == "stale" and cell.report.state is State.HELD:
        return "held"
    if cell.state in ("missing", "waiting") and cell.period and cell.period.end_time > clock.now():
        return NOT_DUE  # a period that is not over has not been missed
    return cell.state.value


def word_for_run(run: PastRun) -> str:
    if run.ended is None:
        return "running" if run.is_alive else "killed"
    if error := run.summary.get("error"):
        return "interrupted" if error == "interrupted" else "failed"
    words = (
        word for word in ("failed", "blocked", "held", "waiting") if word in run.summary.get("counts", {})
    )
    return next(words, "gap" if run.summary.get("new_gaps") else "done")


def tally(looks: Iterable[str]) -> dict[str, int]:
    """Worst first."""
    counts = Counter(looks)
    return {look: counts[look] for look in WORST_FIRST if look in counts}


def in_words(counts: dict[str, int]) -> str:
    return ", ".join(f"{count:,} {word}" for word, count in counts.items())


def other_values(cell: "Cell") -> dict[str, str]:
    """The significant values, but for the period."""
    task = cell.report.task
    parameters, date_name = task.task_signature().parameters, date_parameter_name(type(task))
    return {
        name: text
        for name, text in cell.report.ref.params.items()
        if parameters[name].significant and not (cell.period and name == date_name)
    }


def values_of(cell: "Cell") -> str:
    """What tells a task from the others of its class."""
    values = [f"{name}={text}" for name, text in other_values(cell).items()]
    return ", ".join([cell.period.label, *values] if cell.period else values)
