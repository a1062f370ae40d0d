"""What PostgreSQL's privileges, row-level security and publications ask of a load."""

from typing import TYPE_CHECKING, Any

from tidewheel.stores.sql.database import spelled

if TYPE_CHECKING:
    import sqlalchemy as sa
else:
    from tidewheel.stores.sql.database import sa

_WITHOUT_IDENTITY = """
    SELECT DISTINCT c.oid::regclass::text FROM pg_class c
    JOIN pg_namespace n ON n.oid = relnamespace
    WHERE (c.oid = to_regclass(:table) OR c.oid IN (SELECT relid FROM pg_partition_tree(to_regclass(:table))))
        AND relkind = 'r' AND relreplident = 'd' AND pg_has_role(relowner, 'USAGE')
        AND NOT EXISTS (SELECT FROM pg_index WHERE indrelid = c.oid AND indisprimary)
        AND EXISTS (
            SELECT FROM pg_publication JOIN pg_publication_tables USING (pubname) WHERE pubdelete
            AND to_regclass(format('%I.%I', schemaname, tablename)) IN (c.oid, to_regclass(:table))
        )
"""
_GROWTH = """
    WITH RECURSIVE family (id) AS (
        SELECT CAST(to_regclass(:table) AS oid) UNION SELECT inhrelid FROM pg_inherits JOIN family ON inhparent = id
    )
    SELECT sum(pg_stat_get_xact_tuples_inserted(id) - pg_stat_get_xact_tuples_deleted(id))
    FROM family JOIN pg_class ON oid = id
    HAVING bool_and(relkind IN ('r', 'p')) AND CAST(current_setting('track_counts') AS boolean)
"""
# A row that can be seen though its transaction is under way is our own. xmin lacks the upper 32 bits.
_IS_OWN_ROW = """
    CASE WHEN age(xmin) <= 0 AND age(xmin) > -100000000 THEN
        txid_status(txid_current() + ((CAST(CAST(xmin AS text) AS bigint) - txid_current()) & 4294967295))
        = 'in progress'
    END
"""


def ask(connection: "sa.Connection", query: str, table: str) -> Any:
    """The answer to a query in which `:table` is the table's quoted name."""
    return connection.execute(sa.text(query), {"table": spelled(connection, table) % ()})


def growth(connection: "sa.Connection", table: str) -> int | None:
    """Inserts less deletes, as this session counts them. None if it does not, as for a view."""
    count = ask(connection, _GROWTH, table).scalar()
    return None if count is None else int(count)


def written_by_this_transaction() -> "sa.ColumnElement[bool]":
    return sa.literal_column(f"({_IS_OWN_ROW})", sa.Boolean)


def has_publications(connection: "sa.Connection") -> bool:
    return bool(connection.exec_driver_sql("SELECT EXISTS (SELECT FROM pg_publication)").scalar())


def allow_published_deletes(connection: "sa.Connection", table: str) -> None:
    """A published table that has no key refuses DELETE, until its rows are named by all their columns."""
    if has_publications(connection):
        for name in ask(connection, _WITHOUT_IDENTITY, table).scalars().all():
            connection.exec_driver_sql(f"ALTER TABLE {name.replace('%', '%%')} REPLICA IDENTITY FULL")


def takes_copy(connection: "sa.Connection", table: str) -> bool:
    query = (
        "SELECT relkind <> 'v' AND NOT row_security_active(oid) FROM pg_class WHERE oid = to_regclass(:table)"
    )
    return bool(ask(connection, query, table).scalar())


def _create_unpublished(connection: "sa.Connection", table: str, columns: str) -> str:
    """Unlogged if a publication would take it in, since a subscriber stops at a change to a table that it lacks."""
    name = spelled(connection, table)
    connection.exec_driver_sql(f"CREATE TABLE {name} ({columns})")
    published = """
        SELECT count(*) FROM pg_publication_tables p, pg_class c JOIN pg_namespace n ON n.oid = relnamespace
        WHERE c.oid = to_regclass(:table) AND (p.schemaname, p.tablename) = (nspname, relname)
    """
    if ask(connection, published, table).scalar():
        connection.exec_driver_sql(f"ALTER TABLE {name} SET UNLOGGED")
    return name


def create_public_table(connection: "sa.Connection", table: str, columns: str) -> None:
    connection.exec_driver_sql(f"GRANT SELECT ON {_create_unpublished(connection, table, columns)} TO PUBLIC")


def create_private_table(connection: "sa.Connection", table: str, columns: str) -> None:
    """For its owner alone, whatever the default privileges are."""
    name = _create_unpublished(connection, table, columns)
    others = """
        SELECT DISTINCT grantee::regrole::text FROM pg_class, aclexplode(relacl)
        WHERE oid = to_regclass(:table) AND grantee NOT IN (0, relowner)
    """
    roles = ", ".join(["PUBLIC", *ask(connection, others, table).scalars()]).replace("%", "%%")
    connection.exec_driver_sql(f"REVOKE ALL ON {name} FROM {roles}")
    connection.exec_driver_sql(f"ALTER TABLE {name} ENABLE ROW LEVEL SECURITY")  # against pg_read_all_data


def is_own(connection: "sa.Connection", table: str) -> bool:
    query = "SELECT pg_has_role(relowner, 'USAGE') FROM pg_class WHERE oid = to_regclass(:table)"
    return bool(ask(connection, query, table).scalar())
