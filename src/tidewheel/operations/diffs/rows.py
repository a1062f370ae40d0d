"""Two tables, compared: their columns, their types and their rows."""

from collections.abc import Iterator, Sequence
from importlib.util import find_spec
from typing import Any

from tidewheel._core.redaction import redact
from tidewheel.errors import suggest
from tidewheel.operations.diffs import cells
from tidewheel.operations.diffs.files import Scratch
from tidewheel.operations.diffs.findings import Cells, Example, FileDiff
from tidewheel.operations.diffs.pairing import NEW, OLD, Pairing, RepeatedKey, Tally, Terms
from tidewheel.operations.diffs.tables import Csv, Row, Table

SMALL = 1 << 20
MOST_IN_MEMORY = 1 << 27
"""Bytes of both versions together."""
_UNPAIRED = "so a changed row counts as one removed and one added"
_VERSIONS = "old", "new"
_MOST_CELLS = 12


def compare_tables(found: FileDiff, old: Table, new: Table, key: Sequence[str], scratch: Scratch) -> FileDiff:
    """By the quickest means that gives the right answer."""
    size = old.size + new.size
    if size <= SMALL or (size <= MOST_IN_MEMORY and find_spec("duckdb") is None):
        return _compare_rows(found, Pairing(old, new), key)
    from tidewheel.operations.diffs import large

    with large.database_in(scratch.folder) as database:
        for is_sampled in (True, False):
            try:
                return _compare_rows(
                    found, large.ScanningPairing(old, new, database, scratch.folder, is_sampled), key
                )
            except large.MISREAD as error:
                if "unknown key" not in str(error):
                    break
        return _compare_rows(found, large.RewritingPairing(old, new, database, scratch.folder), key)


def _compare_rows(found: FileDiff, pairing: Pairing, key: Sequence[str]) -> FileDiff:
    """`found` with what the rows tell."""
    old, new = pairing.columns(OLD), pairing.columns(NEW)
    old, new = old or new, new or old  # a file with no rows may not name its columns
    shared = [name for name in new if name in old]
    retyped = _retyped(pairing, shared)
    notes = list(found.notes)
    if old and (missing := [name for name in key if name not in shared]):
        lacking = [side for side, names in zip(_VERSIONS, (old, new), strict=True) if missing[0] not in names]
        where = f"the {lacking[0]} version" if len(lacking) == 1 else "these rows"
        hint = suggest(missing[0], shared) or f" Both have: {', '.join(shared) or 'no column':.200}."
        notes.append(f"diff_key {missing[0]!r} is not a column of {where}, {_UNPAIRED}.{hint}")
    # With no column in common, no row is like another.
    terms = Terms(shared or [*old, *new], key if set(key) <= set(shared) else (), retyped)
    try:
        tally = pairing.tally(terms)
    except RepeatedKey as repeat:
        row = pairing.rows_at(repeat.side, [repeat.position])[repeat.position]
        values = ", ".join(f"{name}={text}" for name, text in _cells(pairing, row, key))
        problem = "is not unique" if any(row.get(name) not in (None, "") for name in key) else "is missing"
        notes.append(
            f"diff_key {', '.join(map(repr, key))} {problem} in the {_VERSIONS[repeat.side]} version, "
            f"{_UNPAIRED}. Several rows have {values}"
        )
        tally = pairing.tally(terms := terms._replace(key=()))
    return found._replace(
        old_count=tally.counts[OLD],
        new_count=tally.counts[NEW],
        added=tally.added,
        removed=tally.removed,
        changed=tally.changed,
        key=tuple(terms.key),
        columns=tuple((redact(name), count) for name, count in tally.columns.items() if count),
        new_columns=tuple(redact(name) for name in new if name not in old),
        lost_columns=tuple(redact(name) for name in old if name not in new),
        retyped=tuple((redact(name), *types) for name, types in retyped.items()),
        reordered=tally.reordered,
        examples=tuple(_examples(pairing, terms, tally)),
        notes=tuple(map(redact, notes)),
    )


def _retyped(pairing: Pairing, shared: Sequence[str]) -> dict[str, tuple[str, str]]:
    """The first rows raise the doubt, and all rows settle it. A stray value further on is a changed value."""
    old, new = (table.first_types for table in pairing.tables)
    doubtful = [name for name in shared if old.get(name, "") != new.get(name, "")]
    if not doubtful or not all(table.files for table in pairing.tables):
        return {}
    old, new = pairing.types(OLD, doubtful), pairing.types(NEW, doubtful)
    types = {name: (old.get(name, ""), new.get(name, "")) for name in doubtful}
    return {name: pair for name, pair in types.items() if all(pair) and pair[OLD] != pair[NEW]}


def _cells(pairing: Pairing, row: Row, names: Sequence[str], beside: Row | None = None) -> Cells:
    is_csv = isinstance(pairing.tables[NEW], Csv)
    return tuple(
        (redact(name), cells.shown(name, row.get(name), (beside or {}).get(name), is_csv))
        for name in names[:_MOST_CELLS]
    )


def _examples(pairing: Pairing, terms: Terms, tally: Tally) -> Iterator[Example]:
    old = pairing.rows_at(OLD, {*tally.first_removed, *(a for a, _ in tally.first_changed)})
    new = pairing.rows_at(NEW, {*tally.first_added, *(b for _, b in tally.first_changed)})

    def text(row: Row, name: str) -> Any:
        return (cells.loose if name in terms.retyped else cells.exact)(row.get(name))

    def whole(row: Row) -> Cells:
        return _cells(pairing, row, [name for name in row if name not in terms.key and row[name] is not None])

    for a, b in tally.first_changed:
        names = [name for name in terms.columns if text(old[a], name) != text(new[b], name)]
        before, after = _cells(pairing, old[a], names, new[b]), _cells(pairing, new[b], names, old[a])
        yield Example("changed", _cells(pairing, new[b], terms.key), before, after)
    for a in tally.first_removed:
        yield Example("removed", _cells(pairing, old[a], terms.key), whole(old[a]), ())
    for b in tally.first_added:
        yield Example("added", _cells(pairing, new[b], terms.key), (), whole(new[b]))
