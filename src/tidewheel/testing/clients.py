"""Finds out where a client is about to connect or write: Python's sockets, and the libraries that do it from C."""

import os
import re
import sys
from collections.abc import Mapping
from functools import cache, partial
from typing import Any, Protocol
from urllib.parse import unquote, urlsplit

from tidewheel._witness.effects.duckdb import precede_query
from tidewheel._witness.effects.duckdb_sql import Act, steps_in
from tidewheel._witness.effects.files import text_of
from tidewheel._witness.effects.patching import precede, precede_in
from tidewheel._witness.effects.writers import WRITERS, located
from tidewheel._witness.libraries import when_imported
from tidewheel.running import attempt_in_context, is_trusted

_PORTS = {"postgres": 5432, "mysql": 3306, "http": 80, "https": 443, "hdfs": 8020}
_POSTGRES_FOLDERS = ("/var/run/postgresql", "/tmp")
_ENDPOINTS = ("AWS_ENDPOINT_URL_S3", "AWS_ENDPOINT_URL", "AWS_ENDPOINT", "STORAGE_EMULATOR_HOST")
_SETTING = re.compile(r"(\w+)\s*=\s*'?([^\s;']*)")


class Guard(Protocol):
    def check_server(self, host: str, port: int | None) -> None: ...
    def check_file(self, path: str, is_target: bool = False) -> None: ...


guards: list[Guard] = []
"""The last one decides."""


@cache
def watch() -> None:
    sys.addaudithook(_hear)
    for place, names, check in (
        ("socket:socket", "send sendall sendfile", _on_send),
        ("ssl:SSLSocket", "send write", _on_send),
        ("psycopg:Connection", "connect", _on_psycopg),
        ("psycopg:AsyncConnection", "connect", _on_psycopg),
        ("psycopg.conninfo", "conninfo_attempts", _postgres),  # for a `connect` that was bound earlier
        ("psycopg:Cursor", "execute executemany copy stream", _on_cursor),
        ("psycopg2", "_connect", _postgres),
        ("psycopg2.extensions:cursor", "execute executemany callproc copy_from copy_expert", _on_cursor),
        ("MySQLdb.connections:Connection", "__init__", _on_mysql),
        ("mysql.connector.connection_cext:CMySQLConnection", "connect", _on_mysql),
        ("pyodbc", "connect", _on_odbc),
        ("adbc_driver_postgresql", "connect", lambda uri="", *_, **__: _postgres(uri)),
        ("hdfs_native:Client", "__init__", lambda _, url=None, *__, **___: _write_to(url or "hdfs://hdfs")),
        ("tidewheel.stores.sql.database:Database", "connect transaction", _on_sql_target),
        *((place, names, partial(_on_write, at, keywords.split())) for place, names, at, keywords in WRITERS),
    ):
        precede_in(place, names, partial(_if_guarded, check))
    when_imported("duckdb", _watch_duckdb)


def _if_guarded(check: Any, /, *arguments: Any, **options: Any) -> None:
    if guards:
        check(*arguments, **options)


def _hear(event: str, arguments: tuple[Any, ...]) -> None:
    if not guards:
        return
    if event in ("socket.connect", "socket.sendto"):
        _reach(arguments[1])
    elif (
        event == "socket.getaddrinfo" and arguments[0] and arguments[1]
    ):  # with no port, nobody is to be reached
        _reach(arguments[:2])
    elif event == "sqlite3.connect" and not re.search(
        r"mode=ro|immutable=1", name := text_of(arguments[0]) or ""
    ):
        _write_to(re.sub(r"^file:(//)?|\?.*", "", name))


def _reach(address: Any) -> None:
    host, port = address[:2] if isinstance(address, tuple) else (address, None)
    if isinstance(host, str | bytes):
        guards[-1].check_server(os.fsdecode(host), int(port) if str(port).isdecimal() else None)


def _on_send(socket: Any, /, *_: object, **__: object) -> None:
    """On a connection from before the sandbox. Only a task's or a store's: a debugger has one too."""
    if attempt_in_context.get() or is_trusted.get():
        try:
            peer = socket.getpeername()
        except OSError:
            return
        _reach(peer)


def _on_psycopg(cls: type, conninfo: str = "", **options: Any) -> None:
    _postgres(conninfo, **options)


def _postgres(given: str | Mapping[str, Any] = "", /, **options: Any) -> None:
    if not isinstance(given, str):
        found = dict(given)
    elif url := re.match(r"\w+://(?:[^/]*@)?([^/?]*)[^?]*\??(.*)", given):
        servers = [urlsplit(f"//{server}") for server in url[1].split(",")]
        found = {"host": ",".join(unquote(s.hostname or "") for s in servers), "port": servers[0].port}
        found.update(_SETTING.findall(unquote(url[2].replace("&", " "))))
    else:
        found = dict(_SETTING.findall(given))
    found.update({name: value for name, value in options.items() if value})
    if service := found.get("service") or (not found.get("host") and os.environ.get("PGSERVICE")):
        return _reach((service, None))
    hosts = str(found.get("hostaddr") or found.get("host") or os.environ.get("PGHOST") or "")
    port = str(found.get("port") or os.environ.get("PGPORT") or _PORTS["postgres"]).partition(",")[0]
    for host in hosts.split(",") if hosts else _POSTGRES_FOLDERS:
        _reach(f"{host}/.s.PGSQL.{port}" if host.startswith("/") else (host, port))
    return None


def _on_cursor(cursor: Any, /, *_: object, **__: object) -> None:
    if not cursor.connection.closed:
        _postgres(host=cursor.connection.info.host, port=cursor.connection.info.port)


def _on_mysql(_: object, host: str = "localhost", *__: object, **options: Any) -> None:
    _reach(options.get("unix_socket") or (host, options.get("port") or _PORTS["mysql"]))


def _on_odbc(text: str = "", *_: object, **options: Any) -> None:
    found = {name.lower(): str(value) for name, value in (*_SETTING.findall(text), *options.items())}
    if server := found.get("server") or found.get("host") or found.get("dsn"):
        host, _comma, port = server.removeprefix("tcp:").partition(",")
        _reach((host, port or found.get("port") or 1433))


def _on_sql_target(database: Any, /, *_: object, **__: object) -> None:
    if database.url.get_backend_name() == "sqlite":
        guards[-1].check_file(database.url.database, is_target=True)


def _on_write(position: int, keywords: list[str], /, *arguments: Any, **options: Any) -> None:
    system = options.get("filesystem")
    settings = (
        system.__reduce__()[1][0] if type(system).__name__ in ("S3FileSystem", "GcsFileSystem") else None
    )
    for destination in (*arguments[position : position + 1], *map(options.get, keywords)):
        _write_to(located(destination, system), settings or options.get("storage_options"))


def _write_to(place: str | None, options: object = None) -> None:
    """A bucket is where its endpoint is."""
    if not place or place.startswith(":"):
        return
    scheme, is_url, _ = place.removeprefix("file://").partition("://")
    if not is_url:
        return guards[-1].check_file(scheme)
    if scheme.startswith(("s3", "gs", "gcs")):
        given = (
            [v for k, v in options.items() if "endpoint" in k.lower()] if isinstance(options, dict) else []
        )
        place = next(filter(None, (*given, *map(os.environ.get, _ENDPOINTS))), place)
    url = urlsplit(place if "://" in place else f"//{place}")
    return _reach((url.hostname or "", url.port or _PORTS.get(url.scheme)))


def _watch_duckdb(duckdb: Any) -> None:
    endpoint: dict[str, str] = {}

    def on_connect(database: object = "", read_only: bool = False, *_: object, **__: object) -> None:
        if not read_only:
            _attach(text_of(database) or "", "")

    def on_sql(*arguments: object, **options: object) -> None:
        script = next((each for each in (*arguments, options.get("query")) if isinstance(each, str)), "")
        if named := re.search(r"(?i)endpoint\s*=?\s*'([^']+)'", script):
            endpoint["endpoint"] = named[1]
        for step in steps_in(script):
            if step.act is Act.EXPORT:
                _write_to(step.place, endpoint)
            elif step.act is Act.ATTACH and "READ_ONLY" not in script.upper():
                _attach(step.place or "", step.kind)

    precede(duckdb, "connect", partial(_if_guarded, on_connect))
    for owner in (duckdb, duckdb.DuckDBPyConnection):
        precede_query(owner, "execute executemany sql query", partial(_if_guarded, on_sql))
    on_export = partial(_if_guarded, lambda _, path=None, *__, **___: _write_to(text_of(path), endpoint))
    precede(duckdb.DuckDBPyRelation, "write_csv to_csv write_parquet to_parquet", on_export)


def _attach(place: str, kind: str) -> None:
    if prefixed := re.fullmatch(r"(postgres|mysql|md|sqlite)\w*:(.*)", place, re.DOTALL):
        kind, place = prefixed[1], place if prefixed[2].startswith("//") else prefixed[2]
    if kind.startswith("postgres"):
        _postgres(place)
    elif kind == "mysql" and "://" not in place:
        _on_mysql(None, **dict(_SETTING.findall(place)))
    elif kind == "md":
        _reach(("motherduck.com", None))
    else:
        _write_to(place)
