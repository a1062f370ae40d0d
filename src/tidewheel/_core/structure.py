"""The nestings of lists, tuples and dicts that `requires()` and `output()` may return."""

from collections.abc import Callable, Iterable, Mapping
from itertools import islice
from typing import Any

from tidewheel._core.settings import current_settings
from tidewheel.errors import GraphError

_MAX_NESTING = 100
_leaf_types: set[type] = {str, bytes}


def _is_leaf(item: Any) -> bool:
    # A task or target may well be iterable, and is still one thing.
    if isinstance(item, Iterable) and not hasattr(item, "task_id") and not hasattr(item, "exists"):
        return False
    _leaf_types.add(type(item))
    return True


def _items(struct: Any, depth: int) -> Any:
    if depth > _MAX_NESTING:
        raise GraphError(f"Lists and dicts are nested more than {_MAX_NESTING} deep. Does one hold itself?")
    if isinstance(struct, list | tuple):
        return struct
    if isinstance(struct, Mapping):
        return struct.values()
    limit = current_settings().max_tasks
    items = list(islice(struct, limit + 1))
    if len(items) > limit:
        raise GraphError(f"It gives more than {limit:,} items. If it does end, raise the setting max_tasks.")
    return items


def flatten(struct: Any, _depth: int = 0) -> list[Any]:
    """Every item in a nesting, in order. None stands for nothing."""
    kind = type(struct)
    if kind in _leaf_types:
        return [struct]
    if struct is None:
        return []
    is_plain = kind is list or kind is tuple
    if not is_plain and _is_leaf(struct):
        return [struct]
    flat = []
    for item in struct if is_plain and not _depth else _items(struct, _depth):
        if type(item) in _leaf_types:
            flat.append(item)
        else:
            flat += flatten(item, _depth + 1)
    return flat


def map_structure(function: Callable[[Any], Any], struct: Any, _depth: int = 0) -> Any:
    """The same nesting with `function` applied to each item. Other iterables become lists."""
    if struct is None:
        return None
    if type(struct) in _leaf_types or _is_leaf(struct):
        return function(struct)
    mapped = [map_structure(function, item, _depth + 1) for item in _items(struct, _depth)]
    if isinstance(struct, Mapping):
        return dict(zip(struct, mapped, strict=True))
    if isinstance(struct, tuple):
        return getattr(struct, "_make", tuple)(mapped)
    return mapped
