"""Clients that reach a server from C, where Python's sockets see nothing."""

import re
from functools import partial
from importlib import import_module
from typing import Any

from tidewheel._witness.effects import files
from tidewheel._witness.effects.noting import happens, suspects
from tidewheel._witness.effects.patching import precede_in
from tidewheel._witness.libraries import when_imported
from tidewheel._witness.reads.notes import note_program
from tidewheel.running import trusted

_STATEMENTS = "execute executemany callproc"
_CLIENTS = {
    "PostgreSQL through psycopg": {
        "psycopg:Connection": "connect wait",
        "psycopg:AsyncConnection": "connect wait",
        "psycopg.conninfo": "conninfo_attempts",  # for a `connect` that was bound earlier
        "psycopg_pool:ConnectionPool": "getconn",
    },
    "PostgreSQL through psycopg2": {
        "psycopg2": "_connect",
        "psycopg2.extensions:cursor": f"{_STATEMENTS} copy_from copy_to copy_expert",
        "psycopg2.extensions:connection": "commit lobject",
    },
    "MySQL through mysqlclient": {"MySQLdb.connections:Connection": "__init__ query commit"},
    "MySQL through its connector": {
        "mysql.connector.connection_cext:CMySQLConnection": "connect cmd_query cmd_stmt_execute commit"
    },
    "MariaDB through its connector": {"mariadb.cursors:Cursor": _STATEMENTS},
    "a database through pyodbc": {"pyodbc": "connect", "pyodbc:Connection": "execute", "pyodbc:Cursor": _STATEMENTS},
    "SQL Server through pymssql": {"pymssql:Cursor": _STATEMENTS},
    "Oracle through oracledb": {"oracledb:Cursor": _STATEMENTS},
    "Kafka through confluent_kafka": {
        "confluent_kafka:Producer": "produce", "confluent_kafka:Consumer": "poll consume",
    },
    "a connection through pycurl": {"pycurl:Curl": "perform perform_rb perform_rs", "pycurl:CurlMulti": "add_handle"},
    "a connection through curl_cffi": {"curl_cffi:Curl": "perform", "curl_cffi:AsyncCurl": "add_handle"},
    "a connection through gRPC": {
        f"grpc._channel:_{shape}MultiCallable": "__call__ with_call future"
        for shape in ("UnaryUnary", "UnaryStream", "StreamUnary", "StreamStream")
    },
}  # fmt: skip
_IN_A_FILE = ("sqlite", "duckdb")
_QUERY = re.compile(r"\s*(SELECT|FROM|PRAGMA|WITH(?!.*\b(INSERT|UPDATE|DELETE)\b))\b", re.I | re.S)


def watch() -> None:
    for client, places in _CLIENTS.items():
        for place, names in places.items():
            precede_in(place, names, partial(_on_use, f"using {client}"))
    precede_in("sqlalchemy.engine:Engine", "raw_connection", _on_sqlalchemy)
    precede_in("sqlalchemy.engine:Connection", "execute exec_driver_sql scalar", _on_sqlalchemy)
    precede_in("adbc_driver_manager.dbapi:Cursor", "execute executemany executescript adbc_ingest", _on_adbc)
    precede_in("connectorx", "read_sql", _on_connectorx)
    when_imported("duckdb", lambda duckdb: import_module(f"{__package__}.duckdb").watch(duckdb))


def _on_use(phrase: str, subject: object = None, /, *_: object, **__: object) -> None:
    if suspects():
        is_cursor = "cursor" in type(subject).__name__.lower()
        happens(phrase, getattr(subject, "connection", None) if is_cursor else subject)


def _on_sqlalchemy(subject: Any, /, *_: object, **__: object) -> None:
    """This covers any driver, and an error from below would make SQLAlchemy give up the connection."""
    if suspects() and (name := subject.dialect.name) not in _IN_A_FILE:
        happens(f"using a {name} database through SQLAlchemy", subject)


def _on_connectorx(conn: object = None, *_: object, **__: object) -> None:
    if not str(conn).startswith("sqlite:"):
        happens("using a database through connectorx")


def _on_adbc(cursor: Any, operation: object = None, *_: object, **__: object) -> None:
    if not _QUERY.match(str(operation)):
        note_program()
    if not suspects():
        return
    with trusted():
        vendor = _vendor(cursor.connection)
    if vendor.lower() not in _IN_A_FILE:
        happens(f"using {vendor} through ADBC")
    elif not _QUERY.match(str(operation)):
        with trusted(), cursor.connection.cursor() as other:
            other.execute("PRAGMA database_list")
            paths = [row[2] for row in other.fetchall()]
        for path in filter(None, paths):
            files.writes(path, files.CHANGING)


def _vendor(connection: Any) -> str:
    try:
        return str(connection.adbc_get_info()["vendor_name"])
    except Exception:  # a driver need not tell
        return "a database"
