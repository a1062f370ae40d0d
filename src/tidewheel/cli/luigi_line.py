"""Luigi's command line: no command, its own flags, and its [retcode] section."""

import sys
from collections.abc import Sequence
from contextlib import chdir, suppress
from typing import TYPE_CHECKING, Any

from tidewheel._core.luigi_config import equivalent_settings
from tidewheel._core.settings import load_settings, use_settings
from tidewheel.cli.arguments import Invocation, parse
from tidewheel.cli.commands import COMMANDS, Option
from tidewheel.cli.output import Output
from tidewheel.configuration import get_config
from tidewheel.errors import GraphError, TidewheelError, UsageError
from tidewheel.operations.project.imports import import_modules
from tidewheel.parameter.base import ParameterException
from tidewheel.task import Task
from tidewheel.task_register import Register

if TYPE_CHECKING:
    from tidewheel.operations.result import RunResult

# Luigi's flags by section. One that ends in "=" takes a value.
_LUIGI_FLAGS = {
    "core": """local-scheduler scheduler-host= scheduler-port= scheduler-url= no-lock take-lock lock-size=
        lock-pid-dir= assistant parallel-scheduling parallel-scheduling-processes= log-level=
        logging-conf-file=""",
    "worker": """id= ping-interval= keep-alive count-uniques count-last-scheduled wait-interval= wait-jitter=
        max-keep-alive-idle-duration= max-reschedules= timeout= task-limit= retry-external-tasks
        send-failure-email no-install-shutdown-handler check-unfulfilled-deps check-complete-on-run
        force-multiprocessing task-process-context= cache-task-completion""",
    "scheduler": """retry-count= retry-delay= remove-delay= worker-disconnect-delay= state-path= batch-emails
        disable-window= disable-hard-timeout= disable-persist= max-shown-tasks= max-graph-nodes=
        record-task-history prune-on-get-work pause-enabled send-messages metrics-collector=
        metrics-custom-import= stable-done-cooldown-secs=""",
    "retcode": "unhandled-exception= missing-data= task-failed= already-running= scheduling-error= not-run=",
    "execution_summary": "summary-length=",
}
_WITH_EFFECT = ("retcode-", "log", "worker-timeout", "worker-keep-alive", "scheduler-retry-")
_RETCODES = [name.rstrip("=").replace("-", "_") for name in _LUIGI_FLAGS["retcode"].split()]
_LOG_LEVELS = ("NOTSET", "DEBUG", "INFO", "WARNING", "ERROR", "CRITICAL")


class Run:
    """A run from the words of `tidewheel run`, of `luigi`, or a mix of both."""

    def __init__(self, words: Sequence[str], output: Output, cls: type[Task] | None = None) -> None:
        self._words = ["--help" if word == "--help-all" else word for word in words]
        self._output = output
        self._cls = cls
        self._retcodes: dict[str, int] = {}
        self._luigi_options = _luigi_options_in(words)
        run = COMMANDS["run"]
        self._command = run._replace(options=(*run.options, *self._luigi_options))
        self._command.prepare(self._words)

    def result(self) -> "RunResult":
        words = self._words if self._cls else self._with_task_first()
        with parse(self._command, words, self._output, self._cls) as invocation:
            from tidewheel.cli.running import run_tasks

            self._take_luigi_flags(invocation)
            self._retcodes = _read_retcodes()
            return run_tasks(_without_empty_values(invocation))

    def tried_line(self) -> str:
        """The command as the history would have it, after all that can be checked without running."""
        with parse(self._command, self._with_task_first(), self._output, is_trial=True) as invocation:
            _without_empty_values(invocation).tasks()
            return invocation.line

    def exit_status(self) -> int:
        try:
            result = self.result()
        except (GraphError, ParameterException) as error:
            key = "scheduling_error" if isinstance(error, GraphError) else "unhandled_exception"
            error.exit_status = self._retcodes.get(key, error.exit_status)
            raise
        return _status_by_retcodes(result, self._retcodes) if self._retcodes else result.exit_status

    def _with_task_first(self) -> list[str]:
        """Luigi takes the task's name anywhere, also after flags that only the task's module can explain."""
        takes_value = {f"--{option.name}": option.value for option in self._command.all_options()}
        words, rest = self._words, []
        for n, word in enumerate(words):
            if word.partition("=")[0] not in takes_value and not (n and takes_value.get(words[n - 1])):
                rest.append(n)
        if all(words[n] == "--help" for n in rest) or not words[rest[0]].startswith("--"):
            return words
        settings = load_settings()
        for n, word in enumerate(words):
            if word.partition("=")[0] == "--module" and (module := word[9:] or "".join(words[n + 1 : n + 2])):
                settings.update({"module": module}, "--module")
        with use_settings(settings), suppress(TidewheelError), chdir(settings.root):  # `parse` reports it
            import_modules(settings)
        families = set(Register.task_names())
        places = [n for n in rest if words[n] in families]
        # One that follows a flag may be that flag's value.
        place = min(places, key=lambda n: n - 1 in rest and words[n - 1].startswith("--"), default=None)
        return words if place is None else [words[place], *words[:place], *words[place + 1 :]]

    def _take_luigi_flags(self, invocation: Invocation) -> None:
        configuration = get_config()
        given, without_effect = {}, []
        for option, key in self._luigi_options.items():
            value = getattr(invocation.options, option.name.replace("-", "_"))
            if value is not None:  # else it is a parameter of the task
                given[key] = configuration.flags[key] = str(value)
                configuration.flags_of_the_run.add(key)
                if not option.name.startswith(_WITH_EFFECT):
                    without_effect.append(f"--{option.name}")
        if without_effect:
            verb = "has" if len(without_effect) == 1 else "have"
            cause = "tidewheel needs no scheduler, and overlapping runs share the work"
            print(f"tidewheel: {', '.join(without_effect)} {verb} no effect: {cause}.", file=sys.stderr)
        level = given.get(("core", "log_level"), "INFO")
        if level not in _LOG_LEVELS:
            raise UsageError(f"--log-level {level} is not one of {', '.join(_LOG_LEVELS)}.")
        if _LOG_LEVELS.index(level) > _LOG_LEVELS.index("INFO"):
            invocation.options.quiet = True
        if any(section in ("worker", "scheduler") for section, _ in given):
            self._apply_worker_flags(invocation, given)

    @staticmethod
    def _apply_worker_flags(invocation: Invocation, given: dict[tuple[str, str], str]) -> None:
        files = invocation.settings.luigi_files
        before = equivalent_settings(files.value)
        after = equivalent_settings(lambda *key: given.get(key) or files.value(*key))
        changed = {name: value for name, value in after.items() if before.get(name) != value}
        invocation.settings.update(changed, "Luigi's flags")


def _luigi_options_in(words: Sequence[str]) -> dict[Option, tuple[str, str]]:
    """The flags of Luigi's that the words use, each with its section and key."""
    used = {word[2:].partition("=")[0] for word in words if word.startswith("--")}
    options = {}
    for section, names in _LUIGI_FLAGS.items():
        for name in names.split():
            key = name.rstrip("=")
            flag = key if section == "core" else f"{section.replace('_', '-')}-{key}"
            if flag in used:
                option = Option(flag, "one of Luigi's", "VALUE" if name.endswith("=") else None)
                options[option] = (section, key.replace("-", "_"))
    return options


def _without_empty_values(invocation: Invocation) -> Invocation:
    """Luigi takes an empty flag for no flag, which scripts with unset variables rely on."""
    selection = invocation.selection
    if selection is None or selection.cls.code_class() is selection.cls:
        return invocation
    params = {name: text for name, text in selection.params.items() if text}
    return invocation._replace(selection=selection._replace(params=params))


def _read_retcodes() -> dict[str, int]:
    configuration = get_config()
    codes: dict[str, Any] = {name: configuration.getint("retcode", name, None) for name in _RETCODES}
    return {name: code for name, code in codes.items() if code is not None}


def _status_by_retcodes(result: "RunResult", retcodes: dict[str, int]) -> int:
    """Luigi's rule: the largest code that applies. What the section leaves out keeps our status, not 0."""
    from tidewheel.operations.reports import State

    if result or (State.GAP in result.findings.lost_requests and not result.exit_status):
        return 0
    causes = {
        "task_failed" if n.failures else "scheduling_error" for n in result.findings.in_state(State.FAILED)
    }
    if any(task.is_external for task in result.findings.in_state(State.WAITING)):
        causes.add("missing_data")
    if State.HELD in result.counts or not causes:
        causes.add("not_run")
    code = max(retcodes.get(cause, 0) for cause in causes) or retcodes.get("not_run", 0)
    return code or (0 if causes <= retcodes.keys() else result.exit_status)
