"""A table's primary and foreign keys, which BigQuery drops when a job replaces the table.

Before such a job they are noted in the description of an empty table beside it, so that they outlast a kill.
"""

import json
import os
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

from xxhash import xxh3_64_hexdigest

from tidewheel.errors import TidewheelError
from tidewheel.stores.bigquery.schemas import schema_fields, type_of
from tidewheel.stores.bigquery.service import Session, library, sibling

_KEYS = "tableConstraints"


@contextmanager
def keeping_keys(service: Session, table: Any, fields: Sequence[Any]) -> Iterator[str]:
    """Gives the id for a job that gives the table these columns. Refuses if a key could not be put back."""
    keys, job = table.to_api_repr().get(_KEYS), f"tw_{os.urandom(16).hex()}"
    if not keys:
        yield job
        return
    old, new = ({field.name.lower(): type_of(field) for field in each} for each in (table.schema, fields))
    for name in _columns_in(keys):
        if old.get(name) != new.get(name):
            raise TidewheelError(
                f"The column '{name}' is in a key of {table.project}.{table.dataset_id}.{table.table_id}, and the "
                "rows lack it or give it another type. Nothing was changed. Drop the key first, with ALTER TABLE."
            )
    note = library().Table(_note_beside(table), schema_fields({"unused": "STRING"}))
    note.description = json.dumps({"table": table.table_id, "job": job, _KEYS: keys})
    if (note := service.create(note)).expires:  # the dataset's default
        service.update(note, expires=None)
    try:
        yield job
    finally:  # a job that was interrupted may have got through
        put_back_keys(service, table.reference)


def put_back_keys(service: Session, reference: Any) -> None:
    """If a job has taken them. Keys that someone has set since then stay."""
    if (note := service.table(_note_beside(reference))) is None:
        return
    noted = json.loads(note.description)
    service.outlast(noted["job"], note.location)  # the service goes on with the job of a killed run
    table = service.table(reference)
    lacks_keys = table is not None and not table.to_api_repr().get(_KEYS)
    if lacks_keys and _columns_in(noted[_KEYS]) <= {field.name.lower() for field in table.schema}:
        patch = library().Table.from_api_repr(
            {"tableReference": reference.to_api_repr(), _KEYS: noted[_KEYS]}
        )
        service.client.update_table(patch, [_KEYS], **service.limits)
    service.drop(note.reference)


def _note_beside(table: Any) -> Any:
    return sibling(table, f"tw_keys_{xxh3_64_hexdigest(table.table_id.encode())}")


def _columns_in(keys: dict[str, Any]) -> set[str]:
    references = [pair for key in keys.get("foreignKeys", ()) for pair in key["columnReferences"]]
    names = [*keys.get("primaryKey", {}).get("columns", ()), *(p["referencingColumn"] for p in references)]
    return {name.lower() for name in names}
