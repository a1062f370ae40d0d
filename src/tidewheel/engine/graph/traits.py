"""What holds for every task of a class, and the attributes that say how its tasks are run."""

from contextlib import suppress
from typing import Any

from tidewheel._core import renames
from tidewheel._core.checks import checks_of
from tidewheel._core.settings import POLICIES, Settings, read_patterns, read_seconds
from tidewheel._core.struct import Struct
from tidewheel._core.timing import Rules, rules_of, rules_vary
from tidewheel._core.traits import has_own_complete, has_period, is_wrapper
from tidewheel.configuration import ABSENT, get_config
from tidewheel.errors import UsageError
from tidewheel.task import Task, event_handlers, original_of
from tidewheel.task_register import Register

THREAD, PROCESS = "thread", "process"
_ASYNC = 0x80 | 0x200  # the code flags of `async def`, without and with `yield`
_YIELDING = 0x20 | 0x200
_LONGEST_BACKOFF = 600.0


class Policy(Struct):
    name: str
    cause: str


class Traits:
    """Made from the first task of a class, whose attributes are checked then. They may be properties."""

    def __init__(self, task: Task, settings: Settings) -> None:
        cls = self.cls = type(task)
        self.family = cls.get_task_family()
        self.is_wrapper = is_wrapper(task)
        self.own_complete = has_own_complete(task)
        self.is_no_requirement = cls.is_no_requirement is True
        self.shares_paths = cls.shares_paths is True
        self.may_edit_inputs = cls.may_edit_inputs is True
        self.has_body = cls.run is not Task.run
        flags = getattr(getattr(cls.run, "__code__", None), "co_flags", 0)
        self.is_async, self.may_yield = bool(flags & _ASYNC), bool(flags & _YIELDING)
        self.is_adapted = cls.code_class() is not cls
        """It was written for another engine, and runs whenever that one would run it."""
        self.has_side_effects = bool(task.may_have_side_effects) and (
            not self.is_adapted or "may_have_side_effects" in vars(cls)
        )
        """By its own word. Of an adapted class it is otherwise only assumed."""
        self.checks = checks_of(cls.code_class())
        self.has_period = has_period(task)
        self._rules = None if rules_vary(cls) else rules_of(task, self.has_period)
        self.has_rules = self._rules != Rules()
        self.has_source_rules = self._rules is not None and self._rules.is_source
        self.is_timed = (self.has_rules or (self.has_period and not self.is_adapted)) and not self.is_wrapper
        self.may_wait = cls.waiting_reason is not Task.waiting_reason
        self.has_side_outputs = cls.side_outputs is not Task.side_outputs and callable(cls.side_outputs)
        self.has_listeners = cls.trigger_event is not Task.trigger_event or any(
            issubclass(cls, owner) for handlers in event_handlers.values() for owner, _ in handlers
        )
        own_hooks = (cls.on_success, cls.on_failure) != (Task.on_success, Task.on_failure)
        self.has_hooks = self.has_listeners or own_hooks
        self.private = [name for name, p in cls.get_params() if p.visibility.name == "PRIVATE"]
        self.has_resources = bool(cls.resources) or cls.process_resources is not Task.process_resources
        self.batchable = bool(cls.batch_param_names())
        self.needs_care = any((
            task.may_have_side_effects, self.has_rules, self.has_side_outputs, self.may_yield, self.batchable,
            self.shares_paths, self.has_hooks,
        ))  # fmt: skip
        """It matters just when its attempts begin and end."""
        self._settings = settings
        self._policy_setting = get_config().lookup(self.family, "rebuild_policy")
        self._check(task)

    def _check(self, task: Task) -> None:
        if renames.renamed:
            renames.refuse_contradiction(self.cls, Register.classes)
        for read in (self.declared_policy, self.retries, self.timeout, self.lane, self.priority, self.rules):
            with _leaving_own_errors():
                read(task)
        for name in ("also_reads", "untracked"):
            with _leaving_own_errors():
                self.patterns(task, name)
        with _leaving_own_errors():
            self.backoff(task, 1)
            if self.batchable and not (isinstance(size := task.max_batch_size, int | float) and size >= 1):
                raise self._unusable("max_batch_size", size, "expected a number, 1 or more")

    def _unusable(self, name: str, value: object, expected: object) -> UsageError:
        return UsageError(f"{self.family}: {name} = {value!r} cannot be used: {expected}.")

    def declared_policy(self, task: Task) -> Policy | None:
        for name, origin in (
            (self._policy_setting, "set for its class"),
            (task.rebuild_policy, "declared by its class"),
            (self._settings.rebuild_policy, "set for the project"),
        ):
            if name is not None and name is not ABSENT:
                if name not in POLICIES:
                    raise UsageError(
                        f'{self.family}: rebuild_policy {name!r} must be "auto", "ask" or "never".'
                    )
                return Policy(str(name), origin)
        return None

    def patterns(self, task: Task, name: str) -> tuple[str, ...]:
        """`also_reads` or `untracked`."""
        value = () if name in task.param_kwargs else getattr(original_of(task), name, ())
        try:
            return read_patterns(value)
        except ValueError as error:
            raise self._unusable(name, value, error) from None

    def rules(self, task: Task) -> Rules:
        return self._rules or rules_of(task, self.has_period)

    def priority(self, task: Task) -> float:
        value: object = task.priority or 0
        if not isinstance(value, int | float):
            raise self._unusable("priority", value, "expected a number")
        return value

    def retries(self, task: Task) -> int:
        count: object = task.retry_count
        if count is None:
            return self._settings.retry_count
        if not isinstance(count, int) or count < 0:
            raise self._unusable("retry_count", count, "expected a whole number, 0 or more")
        return count

    def backoff(self, task: Task, failures: int) -> float:
        first = self._settings.retry_delay if task.retry_delay is None else self._seconds(task, "retry_delay")
        return min(first * 2.0 ** min(failures - 1, 30), max(first, _LONGEST_BACKOFF))

    def timeout(self, task: Task) -> float:
        if task.worker_timeout is None:
            return self._settings.worker_timeout
        return self._seconds(task, "worker_timeout")

    def lane(self, task: Task) -> str:
        """A thread cannot be stopped, so a task with a timeout always runs in a process."""
        wish = task.run_in
        if wish is None:
            if not self.is_async:
                return PROCESS
        elif wish not in (THREAD, PROCESS):
            raise UsageError(f'{self.family}: run_in must be "thread" or "process", not {wish!r}.')
        return PROCESS if wish == PROCESS or self._settings.executor or self.timeout(task) else THREAD

    def _seconds(self, task: Task, name: str) -> float:
        value: Any = getattr(task, name)
        try:
            return read_seconds(value.total_seconds() if hasattr(value, "total_seconds") else value)
        except ValueError as error:
            raise self._unusable(name, value, error) from None


class _leaving_own_errors(suppress):
    """A property that raises fails its own task, when that task's turn comes."""

    def __exit__(self, kind: type[BaseException] | None, *_: object) -> bool:
        return kind is not None and issubclass(kind, Exception) and not issubclass(kind, UsageError)
