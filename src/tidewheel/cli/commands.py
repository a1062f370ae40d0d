"""The commands and their options. Help and completion read this table, and so need none of the engine."""

from collections.abc import Callable, Sequence
from importlib import import_module
from typing import Any

from tidewheel._core.struct import Struct


class Option(Struct):
    """One named like a setting overrides that setting."""

    name: str
    help: str
    value: str | None = None
    """What its value is called; None for a switch."""


class Command(Struct):
    name: str
    module: str
    """The one in this package that defines `do_<name>`, which takes an `Invocation` and gives the exit status.

    `exec` has none, since the words after its script are not ours to read.
    """
    purpose: str
    options: Sequence[Option] = ()
    task: str = "required"
    """Or "optional"; or "none" for a command that takes no task."""
    argument: str | None = None
    """For a command without a task: the name of its one positional argument."""
    imports: bool = True
    """Whether the project's modules are imported before the action."""
    has_periods_without_task: bool = False

    def action(self) -> Callable[[Any], int]:
        found: Callable[[Any], int] = getattr(
            import_module(f"{__package__}.{self.module}"), f"do_{self.name}"
        )
        return found

    def prepare(self, words: Sequence[str]) -> None:
        """Import the action before the project is imported, whose files may be named like standard modules."""
        if "--help" not in words and "-h" not in words:
            self.action()

    def all_options(self) -> list[Option]:
        return [MODULE, *(PERIODS if self.task != "none" else ()), *self.options, _JSON]


HISTORY_LIMIT = 50
PORT = 8082
PATIENCE = "2m"

MODULE = Option("module", "the module that defines the tasks; not needed inside a project", "NAME")
PERIODS = (
    Option("date", "the period that holds this date; also today or yesterday", "DATE"),
    Option("from", "the first period of a range", "DATE"),
    Option("to", "the last period of a range, included", "DATE"),
    Option("last", "the latest N finished periods", "N"),
)
_JSON = Option("json", "print one JSON object, and nothing else, on standard output")
_CHECK = Option(
    "check", '"fresh" examines the whole graph; "exists" stops at complete tasks, as Luigi does', "HOW"
)
_ALL = Option("all", "list fresh tasks too")
_EXECUTION = (
    _CHECK,
    Option("workers", "how many tasks run at once, each in a process", "N"),
    Option("threads", "how many thread and async tasks run at once", "N"),
    Option("executor", "run the tasks on a cluster: dask://host:port or tls://host:port", "URL"),
    Option("retry-count", "how many times a failed task is tried again", "N"),
    Option("wait", "how long to wait for late external data, as in 2h", "DURATION"),
    Option("fail-fast", "start nothing more after the first failure"),
    Option("quiet", "print only failures, and the summary if something is wrong"),
)
_WITH_MISSING = Option(
    "with-missing", "first make whatever they need that is missing, even if that fetches it again"
)
_WITH_HELD = Option("with-held", "also redo what was built on them and would be held, such as a load")

_IN_ORDER = (
    Command("run", "running", "bring tasks up to date", _EXECUTION),
    Command("plan", "running", "say what a run would do, and why; changes nothing", (_CHECK, _ALL)),
    Command(
        "rerun",
        "running",
        "redo tasks whatever their state, then all that was built on them",
        (*_EXECUTION, _WITH_MISSING, _WITH_HELD, Option("plan", "only say what it would do"), _ALL),
    ),
    Command(
        "exec",
        "executing",
        "run a Python program unchanged, with this engine behind luigi.build and luigi.run",
        _EXECUTION,
        task="none",
        argument="script",
        imports=False,
    ),
    Command(
        "try",
        "trying",
        "say what an edit would do to the data, by running it in a side folder",
        (
            Option("against", "take production's data and ledger from this checkout", "DIR"),
            Option("workers", "how many tasks run at once, each in a process", "N"),
            Option("threads", "how many thread and async tasks run at once", "N"),
            Option("quiet", "print no progress"),
        ),
    ),
    Command(
        "accept",
        "amending",
        "record the present state of tasks as right, without running",
        (Option("code", "only changes of code, in all results of the task's class or of every class"),),
        task="optional",
    ),
    Command(
        "status",
        "status",
        "a calendar of the periods that are done, stale, missing or failed",
        (
            _CHECK,
            Option("all", "give the reason for every period that is not done"),
            Option("late", "only the periods that are past their class's due; exits 3 if there are any"),
        ),
        task="optional",
        has_periods_without_task=True,
    ),
    Command(
        "schedule",
        "schedule",
        "start the jobs of the [schedule] table at their times, and watch for lateness",
        (
            Option("once", "start what has come due, wait for it, and exit with the worst status"),
            Option("list", "only show each job's next times and last result, and what is wrong with it"),
            Option("quiet", "print only what goes wrong"),
        ),
        task="none",
        imports=False,
    ),
    Command(
        "history",
        "history",
        "what ran when, and for how long",
        (
            Option("since", "only what began since then, as in 24h, yesterday or 2026-11-03", "WHEN"),
            Option("run", "only this run", "RUN"),
            Option("limit", f"at most this many attempts (default: {HISTORY_LIMIT}; 0 for all)", "N"),
        ),
        task="optional",
    ),
    Command(
        "logs",
        "history",
        "an attempt's output and traceback",
        (Option("attempt", "which attempt; by default the latest", "NAME"),),
        task="optional",
    ),
    Command(
        "diff",
        "diffing",
        "which rows changed when a task was last rebuilt",
        (
            Option("run", "what this run changed, in the task or in all", "RUN"),
            Option("version", "compare with this version, not the latest", "NAME"),
        ),
        task="optional",
    ),
    Command(
        "clean",
        "amending",
        "move outputs to the trash; a preview unless --yes",
        (
            Option("yes", "do it; without this, only say what would happen"),
            Option("downstream", "also clean all that was built on these tasks"),
            Option(
                "older-than", "periods that ended this long ago, as in 90d; no run makes them again", "AGE"
            ),
        ),
    ),
    Command(
        "restore",
        "amending",
        "bring a version back from the trash, and accept it",
        (
            Option("list", "only list the versions"),
            Option("version", "which one; by default the task's newest", "NAME"),
            Option("run", "undo all that this run replaced; a preview unless --yes", "RUN"),
            Option("yes", "with --run: do it"),
            Option("accept", "take even what a failed attempt left for the task's result"),
        ),
        task="optional",
    ),
    Command(
        "gc",
        "amending",
        "empty expired trash, old history and stray temporary files",
        (
            Option("trash-days", "how long a version stays restorable", "N"),
            Option("history-days", "how long runs and their logs are kept", "N"),
            Option("drop-foreign", "also delete hand edits and foreign files, whatever their age"),
        ),
        task="none",
    ),
    Command("ls", "exploring", "the project's tasks", task="none", imports=False),
    Command(
        "info",
        "exploring",
        "one task, with all that it needs and all that needs it; or where the state is",
        task="optional",
    ),
    Command(
        "graph",
        "exploring",
        "the graph as a tree, DOT or Mermaid",
        (
            Option("format", "tree (the default), dot or mermaid", "FORMAT"),
            Option("classes", "a node for each class, not each task; so it is when no period is chosen"),
            Option("depth", "stop this many steps behind the task", "N"),
        ),
        task="optional",
    ),
    Command(
        "serve",
        "serve",
        "the web page: the calendar, tasks, the graph and runs",
        (
            Option("port", f"the port to listen on (default: {PORT}; 0 for any that is free)", "P"),
            Option(
                "host",
                "the address to listen on (default: 127.0.0.1); beyond loopback all need a token",
                "HOST",
            ),
            Option(
                "timeout",
                f"how long the project's code may take over a page (default: {PATIENCE})",
                "DURATION",
            ),
            Option("schedule", "also run the scheduler, as tidewheel schedule does"),
        ),
        task="none",
        imports=False,
    ),
    Command(
        "new",
        "scaffolding",
        "make a project that runs as it is: a daily crawl with a weekly report",
        task="none",
        argument="name",
        imports=False,
    ),
    Command(
        "generate",
        "scaffolding",
        "add a task file; the name's last word is its grain, as in ReportMonth",
        task="none",
        argument="name",
        imports=False,
    ),
    Command(
        "completion",
        "completion",
        "print the completion script for bash, zsh or fish",
        task="none",
        argument="shell",
        imports=False,
    ),
)
COMMANDS = {command.name: command for command in _IN_ORDER}
