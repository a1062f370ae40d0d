"""A table's primary and foreign keys, which BigQuery drops when a job replaces the table."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

from tidewheel.errors import TidewheelError
from tidewheel.stores.bigquery.schemas import type_of
from tidewheel.stores.bigquery.service import Session, library

_KEYS = "tableConstraints"


@contextmanager
def keeping_keys(service: Session, table: Any, fields: Sequence[Any]) -> Iterator[None]:
    """Around a job that gives the table these columns. Refuses if a key could not be put back."""
    keys = table.to_api_repr().get(_KEYS) or {}
    references = [pair for key in keys.get("foreignKeys", ()) for pair in key["columnReferences"]]
    names = [*keys.get("primaryKey", {}).get("columns", ()), *(p["referencingColumn"] for p in references)]
    old, new = ({field.name.lower(): type_of(field) for field in each} for each in (table.schema, fields))
    for name in map(str.lower, names):
        if old.get(name) != new.get(name):
            raise TidewheelError(
                f"The column '{name}' is in a key of {table.project}.{table.dataset_id}.{table.table_id}, and the "
                "rows lack it or give it another type. Nothing was changed. Drop the key first, with ALTER TABLE."
            )
    try:
        yield
    finally:  # a job that was interrupted may have got through
        if keys:
            patch = library().Table.from_api_repr(
                {"tableReference": table.reference.to_api_repr(), _KEYS: keys}
            )
            service.client.update_table(patch, [_KEYS], **service.limits)
