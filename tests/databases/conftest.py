import os

import pytest
from support.databases import bigquery_emulator, mariadb_server, mongo_server, redis_server
from support.postgres import postgres, postgres_url  # noqa: F401
from support.sql import LIBRARIES, Database


@pytest.fixture(scope="session")
def mariadb(tmp_path_factory):
    pytest.importorskip("sqlalchemy")
    with mariadb_server(tmp_path_factory.mktemp("mariadb")) as url:
        yield url


@pytest.fixture
def mariadb_url(mariadb):
    server, name = Database(mariadb), f"test_{os.urandom(4).hex()}"
    server.run(f"CREATE DATABASE {name}")
    return f"{mariadb}/{name}"


@pytest.fixture
def sqlite_url(tmp_path):
    return f"sqlite:///{tmp_path}/warehouse/shop.db"


@pytest.fixture(params=["postgres", "mariadb", "sqlite"])
def db(request):
    """A new, empty database of each kind."""
    pytest.importorskip("sqlalchemy")
    if "project" in request.fixturenames:
        request.getfixturevalue("project").preload(*LIBRARIES[request.param])
    return Database(request.getfixturevalue(f"{request.param}_url"), request.param)


@pytest.fixture(scope="session")
def redis_port(tmp_path_factory):
    with redis_server(tmp_path_factory.mktemp("redis")) as port:
        yield port


@pytest.fixture(scope="session")
def mongo_url(tmp_path_factory):
    with mongo_server(tmp_path_factory.mktemp("mongo")) as url:
        yield url


@pytest.fixture(scope="session")
def mongo_client(mongo_url):
    with pytest.importorskip("pymongo").MongoClient(mongo_url) as client:
        yield client


@pytest.fixture
def mongo(request, mongo_client):
    """A new, empty database."""
    if "project" in request.fixturenames:
        request.getfixturevalue("project").preload("pymongo")
    return mongo_client[f"test_{os.urandom(4).hex()}"]


@pytest.fixture(scope="session")
def bigquery_endpoint(tmp_path_factory):
    with bigquery_emulator(tmp_path_factory.mktemp("bigquery")) as endpoint:
        yield endpoint


@pytest.fixture(autouse=True)
def _in_utc(monkeypatch, _in_a_scratch_folder):
    monkeypatch.setenv("TIDEWHEEL_TIMEZONE", "UTC")
