"""A task of ours for each of Luigi's, and a class of ours for each of its classes."""

import pickle
import sys
from collections.abc import Mapping
from functools import cache
from importlib import import_module
from typing import Any, ClassVar

import luigi
from luigi.task_register import Register as LuigiRegister

from tidewheel._core.luigi_config import retries_for
from tidewheel._core.redaction import TAGGED, without_url_passwords
from tidewheel._core.signature import Signature
from tidewheel.errors import GraphError, TidewheelError
from tidewheel.kinds.luigi_adapter import frameworks, gokart
from tidewheel.kinds.luigi_adapter.body import run_body
from tidewheel.kinds.luigi_adapter.declarations import declarations_of, forwarded, refuse_previous_names
from tidewheel.kinds.luigi_adapter.inside_luigi import checks_complete_on_run, set_up_logging
from tidewheel.kinds.luigi_adapter.parameters import mirror
from tidewheel.kinds.luigi_adapter.targets import discard_leftovers, outputs_of
from tidewheel.parameter.base import InvalidParameterException, Parameter, ParameterVisibility
from tidewheel.task import Config, Task, WrapperTask, event_handlers
from tidewheel.task_register import Register

# What says that a task is complete
_OUTPUTS, _REQUIREMENTS, _ITSELF = "outputs", "requirements", "itself"
_MAIN = ("__main__", "__mp_main__")


class _StandInRegister(Register):
    def __call__(cls: Any, /, *args: Any, **kwargs: Any) -> Any:
        """Luigi gets only what was given: a class may treat the rest in its own way, as gokart's do."""
        try:
            return stand_in_for(cls.real_class(*args, **kwargs))
        except (luigi.parameter.ParameterException, ValueError) as error:
            if isinstance(error, luigi.parameter.ParameterException):
                cls.task_signature().bind(args, kwargs)  # which says it in our words, with the fix
            problem = f"{str(error).rpartition(']: ')[2]}: {error.__cause__}" if error.__cause__ else error
            raise InvalidParameterException(f"{cls.get_task_family()}: {problem}") from None


class StandIn(Task, metaclass=_StandInRegister):
    visible_in_registry = False
    may_have_side_effects = True
    """It was written for an engine that never repeats a complete task."""
    shares_paths = True
    may_edit_inputs = True
    real_class: ClassVar[Any] = luigi.Task
    stands_for: Any

    priority = forwarded("priority")
    resources = forwarded("resources")
    worker_timeout = forwarded("worker_timeout")
    disabled = forwarded("disabled")
    max_batch_size = forwarded("max_batch_size")
    owner_email = forwarded("owner_email")
    batchable = forwarded("batchable")

    @property
    def retry_count(self) -> int | None:  # type: ignore[override]
        count = self.stands_for.retry_count
        return retries_for(count) if isinstance(count, int) else None

    @property
    def rebuild_policy(self) -> str | None:  # type: ignore[override]
        return getattr(self.stands_for, "rebuild_policy", None)

    # The class

    @classmethod
    def code_class(cls) -> type:
        return cls.real_class  # type: ignore[no-any-return]

    @classmethod
    def get_task_namespace(cls) -> str:
        return str(cls.real_class.get_task_namespace() or "")

    @classmethod
    def get_task_family(cls) -> str:
        return str(cls.real_class.get_task_family())

    @classmethod
    def task_signature(cls) -> Signature:
        """The parameters are no attributes of the class, where one called `priority` would hide ours."""
        if cls._signature is None:
            mirrors = {name: mirror(parameter) for name, parameter in cls.real_class.get_params()}
            type.__setattr__(
                cls, "_signature", Signature(type("Mirrors", (), mirrors), cls.get_task_family())
            )
        return super().task_signature()

    @classmethod
    def batch_param_names(cls) -> list[str]:
        return list(cls.real_class.batch_param_names())

    @classmethod
    def merge_batch(cls, tasks: "list[Any]") -> Task:
        values = dict(tasks[0].param_kwargs)
        for name in cls.batch_param_names():
            merge = getattr(cls.real_class, name)._batch_method
            values[name] = merge(iter([task.param_kwargs[name] for task in tasks]))
        return cls(**values)

    # The task

    def clone(self, cls: Any = None, **kwargs: Any) -> Any:
        other = self.stands_for.clone(getattr(cls, "real_class", cls), **kwargs)
        return stand_in_for(other) or other

    def requires(self) -> Any:
        return self.stands_for.requires()

    def deps(self) -> Any:
        return self.stands_for.deps()

    def output(self) -> Any:
        return outputs_of(self.stands_for)[0]

    def may_omit_outputs(self) -> bool:
        return checks_complete_on_run() is False or outputs_of(self.stands_for)[1]

    def process_resources(self) -> Mapping[str, float]:
        return self.stands_for.process_resources()  # type: ignore[no-any-return]

    def on_success(self) -> Any:
        return self.stands_for.on_success()

    def on_failure(self, exception: BaseException) -> Any:
        task = self.stands_for
        discard_leftovers(task)
        is_default = getattr(task.on_failure, "__func__", None) is luigi.Task.on_failure
        return None if is_default else task.on_failure(exception)  # the default only repeats the traceback

    def __repr__(self) -> str:
        task = self.stands_for
        hides_nothing = all(p.visibility != ParameterVisibility.PRIVATE for _, p in self.get_params())
        if type(task).__repr__ is not luigi.Task.__repr__ and hides_nothing:
            return repr(task)
        return super().__repr__()

    def __reduce__(self) -> tuple[Any, ...]:
        """The task is made again on arrival, since its attributes may be connections or closures."""
        task, cls = self.stands_for, self.real_class
        values = {name: _packed(getattr(cls, name), value) for name, value in task.param_kwargs.items()}
        place = (cls.__module__, cls.get_task_family(), _known_classes().index(cls))
        return _arrived, (*place, values, _is_external(task), frameworks.luggage_of(task))


def _run(self: StandIn) -> Any:
    return run_body(self.stands_for, self)


def _complete(self: StandIn) -> Any:
    return False if gokart.is_told_to_rerun(self.stands_for) else self.stands_for.complete()


def _trigger_event(self: StandIn, event: str, *args: Any, **kwargs: Any) -> None:
    if event == luigi.Event.START:
        set_up_logging()
    real = [argument.stands_for if isinstance(argument, StandIn) else argument for argument in args]
    self.stands_for.trigger_event(event, *real, **kwargs)
    if event_handlers:
        Task.trigger_event(self, event, *real, **kwargs)


@cache
def _class_for(real: Any, judged_by: str, is_idle: bool) -> type[StandIn]:
    """The engine goes by which methods a class overrides, so this overrides only those that matter."""
    body = {
        "__module__": real.__module__,
        "__doc__": real.__doc__,
        "real_class": real,
        "use_cmdline_section": bool(real.use_cmdline_section),
        **declarations_of(real),
    }
    if not is_idle:
        body["trigger_event"] = _trigger_event
    if real.run is not luigi.Task.run:
        body["run"] = None if _is_external(real) else _run
    if judged_by == _ITSELF:
        body["complete"] = _complete
    kinds = (
        [WrapperTask] if judged_by == _REQUIREMENTS else [Config] if issubclass(real, luigi.Config) else []
    )
    cls: Any = _StandInRegister(real.__name__, (StandIn, *kinds), body)
    Register.classes.remove(cls)  # it is found through Luigi's registry, and only while it is there
    return cls  # type: ignore[no-any-return]


@cache
def _refuse_what_cannot_work(real: type) -> None:
    refuse_previous_names(real)
    # Luigi's decorators copy our parameters from a task of ours, and Luigi then gives them no value.
    for name in dir(real):
        if isinstance(getattr(real, name, None), Parameter):
            raise GraphError(
                f"{real.__name__} is a Luigi task, and its parameter '{name}' is tidewheel's. "
                "Declare it with one of Luigi's parameter classes."
            )


def _is_external(task: Any) -> bool:
    return task.run is None or task.run is NotImplemented


def _judge_of(complete: object) -> str:
    if complete is luigi.Task.complete:
        return _OUTPUTS
    return _REQUIREMENTS if complete is luigi.WrapperTask.complete else _ITSELF


def _is_idle(wrapper: Any) -> bool:
    """Whether nobody could tell that the wrapper was run."""
    cls = type(wrapper)
    return (
        all(
            getattr(cls, name) is getattr(luigi.Task, name) for name in ("run", "on_success", "trigger_event")
        )
        and "run" not in vars(wrapper)
        and not any(any(events.values()) and issubclass(cls, c) for c, events in cls._event_callbacks.items())
        and not any(event_handlers.values())
    )


def stand_in_class(real: Any) -> type[Task]:
    return _class_for(real, _judge_of(real.complete), False)


def stand_in_for(task: Any) -> Task | None:
    """None if it is not a task of Luigi's."""
    cls: Any = type(task)
    if not isinstance(cls, LuigiRegister):
        if isinstance(task, LuigiRegister):
            raise GraphError(f"{task.__name__} is a class, not a task. Write {task.__name__}(...).")
        return None
    if not task.initialized():
        raise GraphError(f"__init__() of {cls.__name__} must call super().__init__().")
    _refuse_what_cannot_work(cls)
    is_external = _is_external(task)
    judged_by = _judge_of(getattr(task.complete, "__func__", None))
    if judged_by == _ITSELF and (
        gokart.only_checks_outputs(task) or frameworks.law_only_checks_outputs(task)
    ):
        judged_by = _OUTPUTS
    elif judged_by == _REQUIREMENTS and is_external:
        judged_by = _ITSELF
    stand_in = object.__new__(_class_for(cls, judged_by, judged_by == _REQUIREMENTS and _is_idle(task)))
    state = vars(stand_in)
    state.update(stands_for=task, task_id=task.task_id, param_kwargs=task.param_kwargs)
    if "run" in vars(task):
        state["run"] = None if is_external else _run.__get__(stand_in)
    if _id_shows_credential(stand_in):
        stand_in.task_id = stand_in.task_signature().task_id(task.param_kwargs)
    return stand_in


def _id_shows_credential(stand_in: Task) -> bool:
    values = stand_in.param_kwargs
    if any(type(value) is str and without_url_passwords(value) != value for value in values.values()):
        return True
    try:
        return any(TAGGED in text for text in stand_in.task_signature().naming_texts(values).values())
    except Exception:  # a value that only Luigi can write as text
        return False


def _known_classes() -> list[Any]:
    """Luigi's registry, and the classes that `gokart.build` has thrown out of it."""
    registered = list(LuigiRegister._reg)
    if "gokart" not in sys.modules:
        return registered
    everything: list[Any] = [luigi.Task]
    for cls in everything:  # grows as it goes
        everything += cls.__subclasses__()
    families = {cls.get_task_family() for cls in registered}
    return registered + [cls for cls in dict.fromkeys(everything) if cls.get_task_family() not in families]


def registered_classes() -> list[type[Task]]:
    """Those that can be named. As in Luigi, a subclass of the same family takes the place of its base."""
    by_family: dict[str, list[Any]] = {}
    for cls in _known_classes():
        if cls._visible_in_registry and cls.__module__ != luigi.Task.__module__:
            others = by_family.get(cls.get_task_family(), [])
            by_family[cls.get_task_family()] = [*(c for c in others if not issubclass(cls, c)), cls]
    return [stand_in_class(cls) for classes in by_family.values() for cls in classes]


# The way to another process


class _Text(str):
    """The text of a value that cannot be pickled."""


def _packed(parameter: Any, value: Any) -> Any:
    if isinstance(value, tuple) and any(map(stand_in_for, (v for v in value if not isinstance(v, type)))):
        return tuple(stand_in_for(item) or item for item in value)
    if not isinstance(value, type) and (stand_in := stand_in_for(value)):
        return stand_in
    try:
        pickle.dumps(value)
    except Exception:
        return _Text(parameter.serialize(value))
    return value


def _unpacked(parameter: Any, value: Any) -> Any:
    if type(value) is tuple:
        return tuple(_unpacked(parameter, item) for item in value)
    if isinstance(value, StandIn):
        return value.stands_for
    return parameter.parse(str(value)) if isinstance(value, _Text) else value


def _arrived(
    module: str, family: str, number: int, values: dict[str, Any], is_external: bool, luggage: str | None
) -> Any:
    """After a fork the number tells apart classes of one name, such as those that a function defines."""
    import_module(_MAIN[0] if module in _MAIN else module)
    homes = _MAIN if module in _MAIN else (module,)
    known = _known_classes()
    for cls in (*known[number : number + 1], *reversed(known)):
        if cls.__module__ in homes and cls.get_task_family() == family and (is_external or cls.run):
            task = cls(**{name: _unpacked(getattr(cls, name), value) for name, value in values.items()})
            frameworks.unpack(task, luggage)
            return stand_in_for(luigi.task.externalize(task) if is_external else task)
    raise TidewheelError(f"Importing {module} does not define {family}. Move the class to its top level.")
