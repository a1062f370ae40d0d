"""Small values with named fields, for what every run defines or every task makes.

Python reads a slot several times faster than a field of a `NamedTuple`, and takes ten times as long to define that
class. A dataclass is slower to define still, and msgspec takes a fifth of a small run's time to import.
"""

from operator import attrgetter
from typing import Any, ClassVar, Self, dataclass_transform


class _Fields:
    __slots__ = ()
    _fields: ClassVar[tuple[str, ...]]
    _defaults: ClassVar[tuple[object, ...]]
    _class_and_values: ClassVar[Any]

    def __init__(self, *values: Any, **named: Any) -> None:
        """Compiles the class's own, now that it is needed."""
        cls, scope = type(self), dict[str, Any]()
        body = "; ".join(f"self.{name} = {name}" for name in cls._fields)
        exec(f"def __init__(self, {', '.join(cls._fields)}): {body}", scope)
        own = scope["__init__"]
        own.__defaults__, own.__qualname__ = cls._defaults, f"{cls.__name__}.__init__"
        cls.__init__ = own  # type: ignore[method-assign]
        own(self, *values, **named)

    def _values(self) -> tuple[Any, ...]:
        return self._class_and_values(self)[1:]  # type: ignore[no-any-return]

    def _replace(self, **changes: Any) -> Self:
        copy = type(self)(*self._values())
        for name, value in changes.items():
            setattr(copy, name, value)
        return copy

    def __eq__(self, other: object) -> bool:
        return type(other) is type(self) and self._class_and_values(self) == self._class_and_values(other)

    def __hash__(self) -> int:
        return hash(self._class_and_values(self))

    def __reduce__(self) -> tuple[type, tuple[object, ...]]:
        return type(self), self._values()

    def __repr__(self) -> str:
        return f"{type(self).__name__}({', '.join(f'{n}={getattr(self, n)!r}' for n in self._fields)})"


@dataclass_transform(frozen_default=True)
class _Slotting(type):
    def __new__(cls, name: str, bases: tuple[type, ...], namespace: dict[str, Any]) -> Any:
        if bases == (_Fields,):
            return super().__new__(cls, name, bases, namespace)
        fields = tuple(type(name, (), namespace).__annotations__)  # since Python 3.14 only a class has them
        defaults = tuple(namespace.pop(field) for field in fields if field in namespace)
        layout = {
            "_fields": fields,
            "_defaults": defaults,
            "_class_and_values": attrgetter("__class__", *fields),
        }
        return type(name, (_Fields,), {**namespace, **layout, "__slots__": fields})


class Struct(_Fields, metaclass=_Slotting):
    """Declared like a `NamedTuple`, but no tuple. It is mypy that keeps its fields from being set."""
