"""One attempt at a task's `run()`, in whichever thread or process makes it."""

import os
import time
from _thread import get_ident
from collections.abc import Callable, Sequence
from contextlib import nullcontext, suppress
from types import AsyncGeneratorType, CoroutineType, GeneratorType
from typing import Any

from tidewheel._core.checks import run_checks
from tidewheel._core.redaction import redact
from tidewheel._core.settings import current_settings
from tidewheel._core.structure import flatten
from tidewheel._core.targets import as_target
from tidewheel._core.tracebacks import describe
from tidewheel._core.traits import has_own_complete, is_wrapper, may_omit_outputs
from tidewheel._witness.effects import ending, held_open
from tidewheel._witness.effects.allowance import Allowance
from tidewheel._witness.effects.files import may_be_held_open
from tidewheel._witness.effects.stopping import Stopped
from tidewheel._witness.reads import notes
from tidewheel.engine.ledger.outcomes import Outcome
from tidewheel.engine.worker import audit, touching
from tidewheel.engine.worker.allowances import allowance_for
from tidewheel.engine.worker.capture import Log, shown_descriptors
from tidewheel.engine.worker.children import Children
from tidewheel.engine.worker.messages import RESOURCES, Ended, Said, Start, Yielded
from tidewheel.engine.worker.outputs import MissingOutputError, absent, missing_outputs
from tidewheel.errors import GraphError
from tidewheel.event import Event
from tidewheel.running import (
    BESIDE,
    AttemptContext,
    attempt_in_context,
    attempts_in_process,
    trial_refusal,
    trusted,
)
from tidewheel.target import Target
from tidewheel.task import DynamicRequirements, Task, as_task, event_handlers, original_of

_RAN, _FAILED = Outcome.RAN, Outcome.FAILED  # looking up an enum's member is slow


class Execution:
    """Call `advance` until it gives an `Ended`."""

    def __init__(
        self, start: Start, state_dir: str, tell: Callable[[Said], object], worker: str,
        targets: Sequence[Target] | None = None,
    ) -> None:  # fmt: skip
        self._start = start
        self._task = start.task
        self._tell = tell
        self._worker = worker
        self._targets = targets
        self._folder = ""
        self._watch: touching.Watch | None = None
        self._generator: Any = None
        self._event_loop: Any = None
        self._requested: Any = None
        self._seconds = 0.0
        self._log = Log(state_dir, start.name)
        self._settings = current_settings()
        self.context = context = AttemptContext(start.name, self._report, start.copied, start.modes)
        context.is_guarded, context.targets = start.is_guarded or bool(trial_refusal), targets or ()
        context.make_allowance = self._allowance
        context.optional_inputs = start.optional_inputs
        if start.has_checks and not start.checked_members:
            context.checked_task = original_of(start.task)
        if type(start.task).may_edit_inputs is True and not trial_refusal:
            from tidewheel.engine.worker.input_copies import Keeper

            Keeper(start.task, self._settings.state_dir, context.began_ns).watch(context, self._report)
        self.children = Children(start.name)
        self._has_listeners = bool(event_handlers) or type(start.task).trigger_event is not Task.trigger_event
        self._has_hooks = self._has_listeners or type(start.task).on_success is not Task.on_success

    def _report(self, kind: str, value: object) -> None:
        if kind != RESOURCES and not kind.startswith(BESIDE) and not isinstance(value, int | float):
            value = redact(str(value))
        self._tell(Said(self._start.name, kind, value))

    def _allowance(self) -> Allowance:
        return allowance_for(self._start, self._folder, self._settings)

    def advance(self, abandon: bool = False) -> Yielded | Ended:
        audit.watch()
        if may_be_held_open:
            held_open.look(self._settings.state_dir, shown_descriptors())
        context = self.context
        context.thread = get_ident()
        token = attempt_in_context.set(context)
        attempts_in_process.append(context)
        self._log.begin()
        folder = self._folder = os.getcwd()
        began = time.perf_counter()
        outcome, error, note = _FAILED, None, None
        yielded: Sequence[Task] = ()
        try:
            self.children.enter()
            try:
                if context.copied:
                    self._watch = touching.watches[context] = self._watch or touching.Watch(context)
                if abandon:
                    outcome = Outcome.ABANDONED
                    self._close_generator()
                elif self._start.only_checks:
                    run_checks(original_of(self._task), context)
                    outcome = _RAN
                elif not (yielded := self._step()):
                    if os.getcwd() != folder:  # paths in output() mean what they meant when planned
                        os.chdir(folder)
                    if (
                        context.conduct
                        or self._start.checks_outputs
                        or self._start.has_checks
                        or self._has_hooks
                    ):
                        note = self._succeed(self._seconds + time.perf_counter() - began)
                    outcome = _RAN
            except KeyboardInterrupt:
                raise
            except BaseException as failure:  # sys.exit() in a task ends that task only
                if not ending.was_stopped(context):
                    error = describe(failure)
                    note = self._fail(failure)
        finally:
            context.thread = None
            if context.conduct and ending.was_stopped(context):
                outcome, error, note, yielded = Outcome.STOPPED, None, None, ()
            self._seconds += time.perf_counter() - began
            if self._watch:
                touching.watches.pop(context, None)
            if outcome is not _RAN:
                os.chdir(folder)
            is_tidy = not (
                self._generator or self._event_loop or self.children.has_any or context.temporaries
            )
            if not yielded and not (is_tidy and outcome is _RAN):
                self._clean_up(outcome)
            self.children.leave(outcome is _RAN)
            self._log.end()
            if not yielded:
                if context.conduct:
                    ending.finish(context)
                if context.keeper:
                    context.keeper.close(context)
                # This also ends reference cycles that would wait for the collector.
                context.is_over, context.report, context.make_allowance = True, _too_late, None
            attempts_in_process.remove(context)
            attempt_in_context.reset(token)
        if yielded:
            return Yielded(context.name, yielded, side_effect=context.side_effect)
        note = None if note is None else redact(str(note))
        effect, reads = context.side_effect, context.config_reads
        seen = notes.report(context) if outcome is _RAN and not self._start.only_checks else None
        if outcome is not _RAN:  # for its rollback
            seen = notes.Seen(wrote=set(context.reads.wrote) if context.reads else ())
        return Ended(
            context.name,
            outcome,
            error,
            note,
            effect,
            reads,
            self._seconds,
            self._worker,
            seen,
            context.checks,
        )

    def _step(self) -> Sequence[Task]:
        """Run to the end, or to a yield of tasks."""
        if self._generator is None:
            if self._has_listeners:
                _fire(self._task, Event.START, self._task)
            result = self._task.run()
            if result is None:
                return ()
            if isinstance(result, CoroutineType):
                self._await(result)
            if not isinstance(result, GeneratorType | AsyncGeneratorType):
                return ()
            self._generator = result
        while True:
            paths = self._requested.paths if self._requested else None
            try:
                if isinstance(self._generator, GeneratorType):
                    wanted = self._generator.send(paths)
                else:
                    wanted = self._await(_next_of(self._generator, paths))
            except (StopIteration, StopAsyncIteration):
                return ()
            self._requested = (
                wanted if isinstance(wanted, DynamicRequirements) else DynamicRequirements(wanted)
            )
            try:
                tasks = [as_task(task) for task in self._requested.flat_requirements]
            except GraphError as error:
                raise GraphError(
                    f"run() of {self._task!r} yielded something else than tasks: {error}"
                ) from None
            if tasks and not (self._requested.custom_complete and self._requested.complete()):
                return tasks

    def _await(self, coroutine: Any) -> Any:
        if self._event_loop is None:
            import asyncio

            self._event_loop = asyncio.Runner()
        return self._event_loop.run(coroutine)

    def _outputs(self) -> Sequence[Target]:
        return self._targets or [as_target(target) for target in flatten(self._task.output())]

    def _succeed(self, seconds: float) -> object:
        task, context = self._task, self.context
        if context.conduct:
            ending.review(context)
        if self._start.checks_outputs:
            targets = self._outputs()
            missing = absent(targets)
            is_asked = missing and (has_own_complete(task) or is_wrapper(task))
            if missing and not may_omit_outputs(task) and not (is_asked and task.complete()):
                raise missing_outputs(
                    task, [getattr(t, "path", None) or t.address() or repr(t) for t in missing]
                )
            if targets and not missing and _is_asked_again(type(task)) and not task.complete():
                raise MissingOutputError(f"run() of {task!r} returned, but its complete() is still false.")
        if self._start.has_checks:
            run_checks(original_of(task), self.context, self._start.checked_members)
        if not self._has_hooks:
            return None
        _fire(task, Event.PROCESSING_TIME, task, seconds)
        note = task.on_success()
        if context.conduct:
            ending.review(context)
        _fire(task, Event.SUCCESS, task)
        if context.conduct:
            ending.review(context)
        return note

    def _fail(self, failure: BaseException) -> object:
        if self._start.only_checks:
            return None
        self.children.disown_later_ones()
        _fire(self._task, Event.FAILURE, self._task, failure)
        try:
            with trusted():
                return self._task.on_failure(failure)
        except Exception as error:
            return f"on_failure() failed too: {describe(error)}"

    def _close_generator(self) -> None:
        generator, self._generator = self._generator, None
        if isinstance(generator, GeneratorType):
            generator.close()

    def _clean_up(self, outcome: Outcome) -> None:
        if self._generator is not None:
            with suppress(Exception, Stopped):
                self._close_generator()
        if self._event_loop is not None:
            with suppress(Stopped):
                self._event_loop.close()  # which also closes an async generator
        if outcome is _RAN and not (self.children.has_any and self._will_be_rejected()):
            self.children.release()
        else:
            self.children.end()
        for discard in list(self.context.temporaries.values()) if self.context.temporaries else ():
            with suppress(Exception), trusted():
                discard()

    def _will_be_rejected(self) -> bool:
        """Whether the run has stopped, or will miss an output that a child may yet be about to write."""
        try:
            return self.context.cancelled or (
                not self._start.checks_outputs and bool(absent(self._outputs()))
            )
        except Exception:  # the run meets the same error, and reports it
            return True


def _is_asked_again(cls: type[Task]) -> bool:
    """Whether its own complete() must be true after run(). A bare `return False` means "always run"."""
    if cls.complete is Task.complete or cls.code_class() is not cls:  # other libraries don't ask again
        return False
    # Calling it cannot tell "never" from "not yet", and its source may be gone. A constant names nothing.
    code = getattr(cls.complete, "__code__", None)
    return code is None or bool(code.co_names or code.co_freevars)


def _too_late(kind: str, value: object) -> None:
    """For a message from a thread that has outlived its attempt."""


async def _next_of(generator: Any, value: object) -> Any:
    return await generator.asend(value)


def _fire(task: Task, event: str, *arguments: object) -> None:
    """A notice of a failure or of the time taken is no side effect. Of the rest, `Task.trigger_event` decides."""
    is_decided_there = (
        event in (Event.START, Event.SUCCESS) and type(task).trigger_event is Task.trigger_event
    )
    with nullcontext() if is_decided_there else trusted():
        task.trigger_event(event, *arguments)
