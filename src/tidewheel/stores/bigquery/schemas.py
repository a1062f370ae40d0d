"""A table's columns, as users give them and as the service describes them."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from tidewheel.stores.bigquery.service import library

_SYNONYMS = {
    **{"INT64": "INTEGER", "FLOAT64": "FLOAT", "BOOL": "BOOLEAN", "STRUCT": "RECORD"},
    **{"DECIMAL": "NUMERIC", "BIGDECIMAL": "BIGNUMERIC"},
}
_SETTINGS = ("policyTags", "description")


def schema_fields(schema: Iterable[Any]) -> list[Any]:
    """`SchemaField`s from such fields, from pairs of name and type, or from a mapping."""
    field = library().SchemaField
    entries = schema.items() if isinstance(schema, Mapping) else schema
    return [entry if isinstance(entry, field) else field(*entry) for entry in entries]


def type_of(field: Any) -> str:
    name: str = field.field_type.upper()
    return _SYNONYMS.get(name, name)


def _shape(field: Any) -> tuple[object, ...]:
    return field.name.lower(), type_of(field), field.mode == "REPEATED", tuple(map(_shape, field.fields))


def have_same_columns(fields: Sequence[Any], others: Sequence[Any]) -> bool:
    return set(map(_shape, fields)) == set(map(_shape, others))


def keeping_settings(fields: Sequence[Any], present: Sequence[Any]) -> list[Any]:
    """A column that is there already keeps its mode, description and policy tags."""
    known = {field.name.lower(): field for field in present}

    def kept(field: Any) -> Any:
        if (old := known.get(field.name.lower())) is None:
            return field
        if _shape(old) == _shape(field):
            return old
        settings = {name: value for name, value in old.to_api_repr().items() if name in _SETTINGS and value}
        if old.mode == "REQUIRED" and field.mode != "REPEATED":
            settings["mode"] = old.mode
        inner = [each.to_api_repr() for each in keeping_settings(field.fields, old.fields)]
        return field.from_api_repr(
            {**field.to_api_repr(), **settings, **({"fields": inner} if inner else {})}
        )

    return list(map(kept, fields))
