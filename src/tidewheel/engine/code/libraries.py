"""What is known of other libraries: which talk to a database server, and which merely compute."""

from tidewheel.engine.code.syntax import Chain


def words(text: str) -> frozenset[str]:
    return frozenset(text.split())


_DRIVERS = words("""
    psycopg psycopg2 psycopg_pool psycopg2cffi pg8000 asyncpg aiopg pgdb redshift_connector
    pymysql MySQLdb mysql mariadb aiomysql asyncmy pyodbc aioodbc turbodbc arrow_odbc pymssql pytds mssql_python
    oracledb cx_Oracle ibm_db ibm_db_dbi hdbcli teradatasql vertica_python pyexasol jaydebeapi firebird
    snowflake databricks trino prestodb pyhive impala pyathena pandas_gbq awswrangler
    google.cloud.bigquery google.cloud.spanner google.cloud.firestore google.cloud.bigtable google.cloud.sql
    pymongo motor mongoengine beanie redis aioredis valkey cassandra neo4j couchbase pymemcache
    elasticsearch opensearchpy influxdb influxdb_client supabase
    clickhouse_driver clickhouse_connect asynch connectorx
    adbc_driver_manager adbc_driver_postgresql adbc_driver_snowflake adbc_driver_flightsql adbc_driver_bigquery
    django.db tortoise peewee.PostgresqlDatabase peewee.MySQLDatabase
    ibis.postgres ibis.mysql ibis.mssql ibis.oracle ibis.snowflake ibis.clickhouse ibis.bigquery ibis.trino
""")
_NEVER_CONNECT = words("sql rows types errors errorcodes exceptions")
URL_TAKERS = words("""
    sqlalchemy.create_engine sqlalchemy.create_async_engine sqlalchemy.engine_from_config sqlmodel.create_engine
    dataset.connect ibis.connect databases.Database records.Database
""")
"""By library and last name. The URL that they are given first tells whether there is a server."""
FRAME_METHODS = {
    **dict.fromkeys(("read_sql", "read_sql_query", "read_sql_table", "to_sql"), "con"),
    **dict.fromkeys(("read_database", "write_database"), "connection"),
    "read_database_uri": "uri",
}
"""Their second argument, which has this name, is a connection or a URL."""
EMBEDDED = ("sqlite", "duckdb")

_WEB_CLIENTS = words("""
    requests httpx aiohttp urllib3 urllib.request http.client ftplib pycurl curl_cffi niquests cloudscraper
    selenium playwright pyppeteer mechanize mechanicalsoup requests_html
""")
_CLOCKS = words("time.time time.time_ns tidewheel.clock")

_COMPUTING = words("""
    abc array base64 binascii bisect bz2 calendar cmath collections contextlib copy csv dataclasses datetime
    decimal difflib enum fractions functools gzip hashlib heapq html io itertools json logging lzma math numbers
    operator pathlib pickle pprint re statistics string struct textwrap tomllib types typing unicodedata zlib
    zoneinfo urllib.parse os.makedirs os.fspath os.sep os.path.join os.path.dirname os.path.basename
    os.path.splitext attr attrs dateutil.relativedelta numpy pandas polars pyarrow scipy.special yaml orjson
    pydantic
""")
_FRAMEWORK_ENDINGS = ("Parameter", "Error", "LocalTarget", "Task", "Config", "Period")
_TELL_OF_THE_WORLD = words("""
    now utcnow today astimezone fromtimestamp random sample shuffle default_rng rand randn empty empty_like
    cwd home expanduser resolve absolute stat glob rglob iterdir exists is_file is_dir
    load loadtxt genfromtxt fromfile memmap dataset fs flight ExcelFile ParquetFile HDFStore
""")
WORLDLY_BUILTINS = words("input id hash eval exec __import__ breakpoint")
WORLDLY_TEXTS = ("now", "today")
"""As in `pd.Timestamp("now")`."""


def _prefix_among(path: Chain, names: frozenset[str]) -> str | None:
    return next((name for end in (1, 2, 3) if (name := ".".join(path[:end])) in names), None)


def driver_in(path: Chain) -> str | None:
    """The driver that a full name belongs to, unless it is just an exception or a way to write SQL."""
    if path[-1].endswith(("Error", "Warning")) or _NEVER_CONNECT.intersection(path[1:2]):
        return None
    name = _prefix_among(path, _DRIVERS)
    return "mysql.connector" if name == "mysql" else name


def is_web_client(path: Chain) -> bool:
    is_a_helper = path[-1].endswith(("Error", "Exception", "2url", "2pathname")) or "utils" in path[1:2]
    return not is_a_helper and bool(_prefix_among(path, _WEB_CLIENTS))


def may_be_handed_a_url(path: Chain) -> bool:
    return path[0] in ("subprocess", "duckdb", "feedparser") or path[-1].startswith(("read_", "scan_"))


def is_clock(path: Chain) -> bool:
    return bool(_prefix_among(path, _CLOCKS)) or not {"now", "utcnow", "today"}.isdisjoint(path[1:])


def merely_computes(path: Chain) -> bool:
    if path[0] in ("tidewheel", "luigi"):
        return any(name == "format" or name.endswith(_FRAMEWORK_ENDINGS) for name in path[1:])
    return bool(_prefix_among(path, _COMPUTING)) and not any(map(tells_of_the_world, path[1:]))


def tells_of_the_world(attribute: str) -> bool:
    return attribute in _TELL_OF_THE_WORLD or attribute.startswith(("read_", "scan_"))
