"""The metaclass of tasks: families, namespaces, the instance cache and look-up by name."""

import sys
from abc import ABCMeta
from collections.abc import Callable, Mapping
from importlib import import_module
from typing import Any, ClassVar

from tidewheel._core import renames
from tidewheel._core.imported_source import keep_sources
from tidewheel._core.settings import notice_surroundings, on_new_surroundings
from tidewheel._core.signature import Signature
from tidewheel.errors import UsageError, suggest

TaskClass = type[Any]
"""A subclass of `Task`, which is built on this module."""

_AUTOMATIC = "<module>"
_namespaces: dict[str, str] = {}


class TaskClassException(UsageError):
    pass


class TaskClassNotFoundException(TaskClassException):
    may_be_in_broken_file = False

    def __init__(self, message: str = "", family: str | None = None) -> None:
        super().__init__(message)
        self.family = family


class TaskClassAmbigiousException(TaskClassException):  # Luigi's spelling
    pass


def namespace(namespace: str | None = None, scope: str = "") -> None:
    """Put the classes defined from here on, in modules under `scope`, in a namespace."""
    _namespaces[scope] = namespace or ""


def auto_namespace(scope: str = "") -> None:
    """As `namespace`, with each class's module as its namespace."""
    _namespaces[scope] = _AUTOMATIC


def _namespace_of(module: str) -> str:
    scope = module
    while scope and not _namespaces.get(scope):
        scope = scope.rpartition(".")[0]
    found = _namespaces.get(scope, "")
    return module if found == _AUTOMATIC else found


def _is_broken(module: str) -> bool:
    return module in Register.broken_modules and module not in sys.modules


class Register(ABCMeta):
    classes: ClassVar[list[TaskClass]] = []
    """Every task class, in order of definition."""
    foreign_classes: ClassVar[list[Callable[[], list[TaskClass]]]] = []
    """Each gives the stand-in classes of another library's tasks."""

    broken_modules: ClassVar[dict[str, str]] = {}
    """Why each failed to import. What they had defined by then is only half of a program."""

    _signature: Signature | None
    _ambient_namespace: str

    def __new__(mcs, name: str, bases: tuple[type, ...], body: dict[str, Any], **options: Any) -> "Register":
        module = body.get("__module__") or sys._getframe(1).f_globals.get("__name__", "")
        body = {**body, "__module__": module, "_signature": None, "_ambient_namespace": _namespace_of(module)}
        cls: Any = super().__new__(mcs, name, bases, body, **options)
        Register.classes.append(cls)
        keep_sources(module)
        renames.note_class(cls)
        return cls  # type: ignore[no-any-return]

    def __setattr__(cls, name: str, value: Any) -> None:
        super().__setattr__(name, value)
        cls._forget_signature()
        if name == "previous_names":
            renames.note_class(cls)

    def __delattr__(cls, name: str) -> None:
        super().__delattr__(name)
        cls._forget_signature()

    def _forget_signature(cls) -> None:
        type.__setattr__(cls, "_signature", None)
        subclasses: list[Any] = type.__subclasses__(cls)
        for subclass in subclasses:
            subclass._forget_signature()

    def __call__(cls: Any, /, *args: Any, **kwargs: Any) -> Any:
        notice_surroundings()
        signature = cls._signature or cls.task_signature()
        if signature.has_own_binding:
            values = dict(cls.get_param_values(cls.get_params(), args, kwargs))
        else:
            values = signature.bind(args, kwargs)
        key = signature.own_key(values) if signature.has_own_keys else tuple(values.values())
        try:
            task = signature.instances.get(key)
        except TypeError:  # an unhashable value
            return cls._create(values, args, kwargs)
        if task is None:
            task = cls._create(values, args, kwargs)
            if cls._cache_instances:
                signature.instances[key] = task
        return task

    @property
    def task_family(cls: Any) -> str:
        return str(cls.get_task_family())

    @staticmethod
    def clear_instance_cache() -> None:
        for cls in Register.classes:
            if cls._signature:
                cls._signature.instances.clear()

    @staticmethod
    def _visible_classes() -> dict[tuple[str, str], TaskClass]:
        """By module and family. A class defined again in its module replaces the earlier one."""
        foreign = [cls for source in Register.foreign_classes for cls in source()]
        return {
            (cls.code_class().__module__, cls.get_task_family()): cls
            for cls in (*Register.classes, *foreign)
            if vars(cls).get("visible_in_registry", True)
        }

    @staticmethod
    def task_classes() -> list[TaskClass]:
        """The classes that can be named."""
        return [cls for (module, _), cls in Register._visible_classes().items() if not _is_broken(module)]

    @staticmethod
    def note_failed_import(name: str, why: str) -> None:
        """Set aside the classes of a module, and of those of its package that it took down with it."""
        package = name.partition(".")[0]
        for module, _ in Register._visible_classes():
            if module not in sys.modules and module.partition(".")[0] == package:
                Register.broken_modules.setdefault(module, why)

    @staticmethod
    def broken_classes() -> dict[str, str]:
        """For each family that was set aside, why."""
        classes = Register._visible_classes() if Register.broken_modules else ()
        return {family: Register.broken_modules[module] for module, family in classes if _is_broken(module)}

    @staticmethod
    def task_names() -> list[str]:
        return sorted({cls.get_task_family() for cls in Register.task_classes()})

    @staticmethod
    def get_task_cls(name: str, module: str | None = None) -> TaskClass:
        """The class of a family. If several share it, the one in or under `module` is meant."""
        found = [cls for cls in Register.task_classes() if cls.get_task_family() == name]
        if len(found) > 1:
            homes = [(cls.code_class().__module__, cls) for cls in found]
            found = (
                [cls for home, cls in homes if home == module]
                or [cls for home, cls in homes if home.startswith(f"{module}.")]
                or [cls for home, cls in homes if not home.startswith("tidewheel.")]
            )
        if not found and (today := renames.current_name(name)) != name:
            return Register.get_task_cls(today, module)
        if not found:
            hint = suggest(name, Register.task_names()) or " Name the module that defines it with --module."
            raise TaskClassNotFoundException(f"There is no task '{name}'.{hint}", name)
        if len(found) > 1:
            modules = " and ".join(cls.code_class().__module__ for cls in found)
            raise TaskClassAmbigiousException(
                f"The task '{name}' is defined in {modules}. Give one of them a task_namespace."
            )
        return found[0]


# A task may hold on to a path, as with a cached property.
on_new_surroundings.append(Register.clear_instance_cache)


def load_task(module: str | None, task_name: str, params_str: Mapping[str, str]) -> Any:
    """The task of a family, from its parameters as text. `module` is imported first."""
    if module is not None:
        import_module(module)
    return Register.get_task_cls(task_name, module).from_str_params(params_str)
