"""`TaskBase`: a task for one period, with a default output named after it."""

import os
import sys
from collections.abc import Callable, Hashable, Mapping
from datetime import datetime
from functools import cached_property, lru_cache
from types import FunctionType
from typing import TYPE_CHECKING, Any, ClassVar, Generic, Self, TypeVar, overload

from tidewheel._core.renames import renamed
from tidewheel._core.settings import current_settings
from tidewheel._core.signature import Signature, task_id_str
from tidewheel._core.targets import target_for
from tidewheel.errors import EndlessGraphError, UsageError
from tidewheel.kinds.time import paths
from tidewheel.kinds.time.projects import name_clash, package_of
from tidewheel.parameter.base import Parameter
from tidewheel.parameter.instants import DateValueParameter
from tidewheel.periods import DAY, Grain, Minutes, Period, periods_between, project_zone, read_date
from tidewheel.periods.grains import GRAINS
from tidewheel.periods.period import as_arrow
from tidewheel.target import FileSystemTarget
from tidewheel.task import Task

if TYPE_CHECKING:
    from arrow import Arrow

T = TypeVar("T")
_GRAIN_WORDS = (*GRAINS, "range")
_GRAINS_BY_NAME = {**GRAINS, "minute": Minutes(1, "minute")}
_YEAR = 365.25 * 86400
_LONGEST_CHAIN_WITHOUT_EDGE = 100_000


@lru_cache(maxsize=1 << 17)
def _id_ending(date: str) -> str:
    """What follows the family when the date is the only parameter. All classes share it."""
    return task_id_str("", {"date_value": date})


class derived(Generic[T]):
    """A property that a subclass or an instance can replace with a plain value.

    It is not cached: tasks outlive a change of settings, and are sent to workers.
    """

    def __init__(self, compute: Callable[[Any], T]) -> None:
        self.compute = compute
        self.__doc__ = compute.__doc__

    @overload
    def __get__(self, task: None, owner: type | None = None) -> Self: ...
    @overload
    def __get__(self, task: object, owner: type | None = None) -> T: ...
    def __get__(self, task: object, owner: type | None = None) -> "Self | T":
        return self if task is None else self.compute(task)


class RootTask(Task):
    """Stands for "nothing upstream". It is always complete and has no output."""

    visible_in_registry = False
    is_no_requirement = True

    def complete(self) -> bool:
        return True


_ROOT = RootTask()


class _TimeSignature(Signature):
    """What the tasks of one class share."""

    shown_in_names = (sys.maxsize, paths.SHOWN_OF_VALUE)

    def __init__(self, cls: "type[TaskBase]", grain: Grain | None) -> None:
        super().__init__(cls, cls.get_task_family())
        self.grain = grain
        self.date = self.parameters["date_value"]
        self.known_by_date = [name for name, _ in self.identifying] == ["date_value"]
        self.only_date = len(self.parameters) == 1
        self.default_name = paths.snake_case(cls.__name__)
        self.in_name = [name for name, _ in self.identifying if name not in cls._not_in_file_name]

    @cached_property
    def package_marks(self) -> tuple[str, str]:
        """What goes before the ids, and into the file names, of a class whose name another project has."""
        in_id, in_path = name_clash(self.cls)
        package = package_of(self.cls)
        return f"{package}." if in_id else "", f".{package}" if in_path else ""

    def variant_of(self, name: str) -> str:
        """What a file's name says of the class, which has this name in the task's id."""
        return paths.namespace_in_name(name) + self.package_marks[1]

    @cached_property
    def usual_variant(self) -> str:
        return self.variant_of(self.family)

    def bind(self, args: tuple[Any, ...], kwargs: Mapping[str, Any]) -> dict[str, Any]:
        if self.only_date and len(args) + len(kwargs) == 1:
            value = args[0] if args else kwargs.get("date_value")
            if value is not None:
                try:
                    return {"date_value": self.date.normalize(value)}
                except ValueError:  # which is raised again below, with the task's name
                    pass
        return super().bind(args, kwargs)

    def own_key(self, values: Mapping[str, Any]) -> Hashable:
        return self.date.cache_key(values["date_value"]) if self.only_date else super().own_key(values)

    def task_id(self, values: Mapping[str, Any]) -> str:
        period = values["date_value"]
        if period is None or not self.known_by_date:
            return self.package_marks[0] + super().task_id(values)
        ending = _id_ending(period.text)
        return f"{self.package_marks[0]}{self.name_in(ending) if renamed else self.family}{ending}"


class TaskBase(Task):
    """A task for one period. Its grain is its base's, such as `TaskDay`, or `grain`, or its name's last word."""

    visible_in_registry = False

    date_value = DateValueParameter(description="The period: any date or time within it.")

    DateTypes: ClassVar[list[str]] = ["range", *_GRAINS_BY_NAME]
    """The last words of a name that give a class its grain, if nothing else does."""
    grain: ClassVar[Grain | None] = None
    timezone: ClassVar[str | None] = None
    date_format: str | None = None
    extension: str = ".json"
    output_format: Any = None
    first_period: Any = None
    """Where a chain through `pre_task_by_self` begins."""

    _default_grain: ClassVar[Grain | None] = None
    """For a base that is mixed with any grain, and also works alone."""
    _named_grain: ClassVar[str | None] = None
    """The grain that it has from its own name, or a base's."""
    _not_in_file_name: ClassVar[tuple[str, ...]] = ("date_value", "root_dir")
    _steps_back = 0
    _signature: ClassVar[Any]
    _given: Period

    def __init_subclass__(cls, **options: Any) -> None:
        super().__init_subclass__(**options)
        if cls.grain is not None and not isinstance(cls.grain, Grain):
            raise UsageError(f"{cls.__name__}.grain must be a Grain instance, such as tw.Minutes(15).")
        word = paths.snake_case(cls.__name__).rpartition("_")[2]
        has_no_other = cls.grain is None and cls._grain_name() == cls._named_grain
        if has_no_other and (word in _GRAINS_BY_NAME or word == "range"):
            cls._named_grain, cls._default_grain = word, _GRAINS_BY_NAME.get(word)
        cls._check_name()

    @classmethod
    def _grain_name(cls) -> str | None:
        grain = cls.grain or cls._default_grain
        return grain.name if grain else cls._named_grain

    @classmethod
    def _check_name(cls) -> None:
        own = cls._grain_name()
        word = paths.snake_case(cls.__name__).rpartition("_")[2]
        if own is None or word not in _GRAIN_WORDS or own.endswith(word):
            return
        setter = next(base for base in cls.__mro__ if "grain" in vars(base))
        if own in _GRAIN_WORDS or not setter.__name__.lower().endswith(word):  # as TaskQuarterHour does
            raise UsageError(
                f"The name {cls.__name__} ends in {word.title()}, but its base class makes its grain "
                f"'{own}'. Rename it, or derive it from Task{word.title()}."
            )

    @classmethod
    def task_signature(cls) -> _TimeSignature:
        signature: _TimeSignature | None = cls._signature
        if signature is None:
            grain = cls.grain or cls._default_grain
            if not isinstance(cls.date_value, Parameter):
                raise UsageError(f"{cls.__name__}.date_value must stay a parameter. Give it a default.")
            type.__setattr__(cls, "date_value", DateValueParameter.like(cls.date_value, grain, cls.timezone))
            signature = _TimeSignature(cls, grain)
            type.__setattr__(cls, "_signature", signature)
        return signature

    def _assign(self, values: dict[str, Any]) -> None:
        signature = self._signature or self.task_signature()
        given = values["date_value"]
        if given is not None and (given.grain is not signature.grain or given.grain is None):
            values["date_value"] = self._floor(given)
        state = self.__dict__
        state.update(values)
        state["_given"] = given
        if given is not None:
            state["_date"] = values["date_value"]
        state["param_kwargs"] = values
        state["task_id"] = signature.task_id(values)

    def _floor(self, given: Period) -> Period:
        grain: Grain | None = self._signature.grain
        if self._grain_name() == "range":
            return Period.instant(given.start_time, given.zone)
        if grain is None:
            raise UsageError(
                f"{type(self).__name__} has no grain. Derive it from TaskHour, TaskDay, TaskWeek, TaskMonth, "
                "TaskQuarter, TaskYear or TaskRange, or set `grain`."
            )
        return grain.period_at(given.start_time, given.zone)

    def clone(self, cls: Any = None, **kwargs: Any) -> Any:
        cls = cls or type(self)
        if "date_value" not in kwargs and issubclass(cls, TaskBase):
            kwargs["date_value"] = self.__dict__["date_value"]
            if cls.task_signature().only_date:
                return cls(**kwargs)
        return super().clone(cls, **kwargs)

    def requires(self) -> Any:
        return _ROOT

    def output(self) -> Any:
        return target_for(self.data_file, self.output_format)

    def errput(self) -> FileSystemTarget:
        return target_for(f"{self.data_file}.err")

    # The period

    @derived
    def _date(self) -> Period:
        """A task that has one has it as an attribute."""
        raise UsageError(f"{self.task_family} was made without a date. Give it one.")

    @derived
    def period(self) -> Period:
        return self._date

    def task_period(self) -> Period | None:
        return None if self._given is None else self.period

    def period_start(self) -> datetime | None:
        return None if self._given is None else self.period.start

    @derived
    def orig_date_value(self) -> "Arrow":
        """The date before flooring. It is not in the task's id, so results must not depend on it."""
        return self._given.arrow

    @derived
    def date_type(self) -> str:
        return self._grain_name() or ""

    @derived
    def date_value_by_type_in_begin(self) -> "Arrow":
        return self.period.arrow

    @derived
    def date_value_by_type_in_end(self) -> "Arrow":
        return as_arrow(self.period.last_instant)

    @derived
    def date_value_by_type_in_last(self) -> "Arrow":
        return self.period.previous().arrow

    def _starts(self, grain: Grain) -> "list[Arrow]":
        return [period.arrow for period in self.period.split(grain)]

    @classmethod
    def instances_by_date_range(cls, first: Any, last: Any, /, **params: Any) -> list[Self]:
        """A task for every period from `first` to `last`, both included."""
        periods = periods_between(cls.task_signature().grain or DAY, first, last, project_zone(cls.timezone))
        return [cls(date_value=period, **params) for period in periods]

    # Chains

    @derived
    def is_reach_the_edge(self) -> bool:
        if self.first_period is None:
            return False
        return self.period.start_time <= read_date(self.first_period, self.period.zone).start_time

    @derived
    def pre_task_by_self(self) -> Any:
        """This task for the period before, or `RootTask` at the edge."""
        edge = self.is_reach_the_edge
        if edge() if callable(edge) else edge:
            return _ROOT
        if self.first_period is None:
            self._refuse_endless_chain()
        previous = self._previous()
        previous._steps_back = self._steps_back + 1
        return previous

    def _previous(self) -> Self:
        return type(self)(**{**self.param_kwargs, "date_value": self.period.previous()})

    def _refuse_endless_chain(self) -> None:
        years = self._steps_back * (self.period.end_time - self.period.start_time) / _YEAR
        has_edge = type(self).is_reach_the_edge is not TaskBase.is_reach_the_edge
        if years > 200 or (not has_edge and (years > 50 or self._steps_back > _LONGEST_CHAIN_WITHOUT_EDGE)):
            raise EndlessGraphError(
                f"{self.task_family} requires its previous period back to {self.period}, with no end. "
                'Give the class a first_period, such as "2026-01-01", or an is_reach_the_edge.'
            )

    # The default path

    @derived
    def root_dir(self) -> "str | os.PathLike[str]":
        return current_settings().root_dir

    @derived
    def date_str(self) -> str:
        pattern = self.date_format or current_settings().date_format
        if pattern is None:
            return self._date.text[:10]
        paths.check_date_format(pattern, self.task_signature().grain or DAY)
        return paths.format_date(self._date.start, pattern)

    @derived
    def data_name(self) -> str:
        signature: _TimeSignature = self._signature or self.task_signature()
        if renamed and (name := signature.name_in(self.task_id)) != signature.family:
            return paths.snake_case(name.rpartition(".")[2])
        return signature.default_name

    @derived
    def data_dir(self) -> str:
        root = paths.from_project_root(self.root_dir or ".")
        return f"{root}{self.date_str}" if root[-1] == "/" else f"{root}/{self.date_str}"

    @derived
    def data_file(self) -> str:
        return self.data_path(self.data_name, self.extension)

    def data_path(self, name: str, extension: str = ".json") -> str:
        """A path in `data_dir` that this task shares with no other period, and no other parameter values."""
        dot = "." if extension and extension[0] != "." else ""
        return f"{self.data_dir}/{name}{self._variant()}{dot}{extension}"

    def _variant(self) -> str:
        signature: _TimeSignature = self._signature or self.task_signature()
        variant = (
            signature.variant_of(signature.name_in(self.task_id)) if renamed else signature.usual_variant
        )
        variant += paths.time_of_day(self._date)
        if signature.in_name:
            texts = signature.naming_texts(self.param_kwargs)
            variant += paths.parameters_in_name(
                (name, texts[name]) for name in signature.in_name if name in texts
            )
        return variant

    # The class

    @derived
    def task_class(self) -> "type[TaskBase]":
        return type(self)

    @derived
    def task_clsname(self) -> str:
        return type(self).__name__

    @derived
    def package_name(self) -> str:
        return package_of(type(self))

    @classmethod
    def extend(cls, attributes: Mapping[str, Any]) -> None:
        """Set attributes on the class. A function that replaces a property becomes that kind of property."""
        for name, value in attributes.items():
            existing = next((vars(base)[name] for base in cls.__mro__ if name in vars(base)), None)
            if isinstance(value, FunctionType) and isinstance(existing, derived | property | cached_property):
                value = type(existing)(value)
            if isinstance(value, cached_property):
                value.__set_name__(cls, name)
            setattr(cls, name, value)
