"""The rows that a partition holds now, as one connection sees them."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

from tidewheel.stores.sql.columns import Column, read_columns
from tidewheel.stores.sql.database import (
    MYSQL,
    POSTGRES,
    column_clause,
    spelled,
    split_table_name,
    table_clause,
)
from tidewheel.stores.sql.partition import Partition, column_types
from tidewheel.stores.sql.tally import Tally, take_tally

if TYPE_CHECKING:
    import sqlalchemy as sa
else:
    from tidewheel.stores.sql.database import sa

# Each gives the schema, table and key of a column whose row a DELETE would change, and the column it names.
_FOLLOWING_KEYS = {
    POSTGRES: """
        SELECT nspname, relname, conname, own.attname, named.attname FROM pg_constraint
        JOIN pg_class ON pg_class.oid = conrelid JOIN pg_namespace ON pg_namespace.oid = relnamespace
        CROSS JOIN unnest(conkey, confkey) AS pair (own, named)
        JOIN pg_attribute own ON (own.attrelid, own.attnum) = (conrelid, pair.own)
        JOIN pg_attribute named ON (named.attrelid, named.attnum) = (confrelid, pair.named)
        WHERE confrelid = to_regclass(:quoted) AND conrelid <> confrelid AND confdeltype IN ('c', 'n', 'd')
    """,
    MYSQL: """
        SELECT k.table_schema, k.table_name, k.constraint_name, k.column_name, k.referenced_column_name
        FROM information_schema.referential_constraints r
        JOIN information_schema.key_column_usage k USING (constraint_schema, constraint_name, table_name)
        WHERE r.constraint_schema = COALESCE(:schema, DATABASE()) AND r.referenced_table_name = :table
            AND k.table_schema = COALESCE(:schema, DATABASE()) AND k.referenced_table_name = :table
            AND k.table_name <> :table AND delete_rule IN ('CASCADE', 'SET NULL', 'SET DEFAULT')
    """,
}


class PartitionRows:
    """A table that is missing has none."""

    def __init__(self, connection: "sa.Connection", partition: Partition) -> None:
        self.connection = connection
        self.table = partition.table
        self.columns = read_columns(connection, self.table)
        self.stored = [column for column in self.columns.values() if not column.is_generated]
        self.where = partition.condition(column_types(connection, self.table)) if self.columns else sa.false()

    def select(self, *names: str) -> "sa.Select[tuple[object, ...]]":
        cells = map(column_clause, names) if names else [sa.literal_column("1")]
        return sa.select(*cells).select_from(table_clause(self.table)).where(self.where)

    def exist(self) -> bool:
        return bool(self.columns and self.connection.scalar(self.select().limit(1)))

    def count(self) -> int:
        query = self.select().with_only_columns(sa.func.count())
        return int(self.connection.scalar(query) or 0) if self.columns else 0

    def count_outside(self, *conditions: "sa.ColumnElement[bool]") -> int:
        """The table's other rows, or those of them that meet the conditions."""
        if not self.columns:
            return 0
        whole = sa.select(sa.func.count()).select_from(table_clause(self.table)).where(*conditions)
        both = whole.scalar_subquery() - whole.where(self.where).scalar_subquery()  # in one snapshot
        return int(self.connection.scalar(sa.select(both)) or 0)

    def delete(self) -> int:
        if not self.exist():  # without an index, MySQL would wait for the rows of every other load under way
            return 0
        return self.connection.execute(table_clause(self.table).delete().where(self.where)).rowcount

    def tally(self, columns: Sequence[Column] | None = None) -> Tally:
        if not self.columns:
            return Tally([], {})
        return take_tally(self.connection, self.table, columns or self.stored, self.where)

    def beyond(self, earlier: Tally) -> int:
        """How many rows at least were added or changed. If a column has gone or changed, they are counted."""
        present = {column[:2] for column in self.columns.values()}
        if earlier.columns and present.issuperset(column[:2] for column in earlier.columns):
            return self.tally(earlier.columns).rows_beyond(earlier)
        return max(self.count() - earlier.rows, 0)

    def table_that_follows(self, kind: str) -> str | None:
        """Another table, in which a foreign key would delete or change rows if these were deleted."""
        if kind not in _FOLLOWING_KEYS:  # SQLite applies none unless a connection asks it to
            return None
        schema, table = split_table_name(self.table)
        names = {"schema": schema, "table": table, "quoted": spelled(self.connection, self.table) % ()}
        keys: dict[tuple[str, str], dict[str, str]] = {}
        for schema, table, key, own, named in self.connection.execute(sa.text(_FOLLOWING_KEYS[kind]), names):
            keys.setdefault((f"{schema}.{table}", key), {})[own] = named
        for (other, _), pairs in keys.items():
            refers = sa.tuple_(*map(column_clause, pairs)).in_(self.select(*pairs.values()))
            if self.connection.scalar(sa.select(1).select_from(table_clause(other)).where(refers).limit(1)):
                return other
        return None
