import pytest
from support.ceph import ceph  # noqa: F401
from support.emulators import ftp_server, gcs_emulator, moto  # noqa: F401
from support.file_stores import keep_clients_on_loopback, make_place
from support.hdfs import hdfs  # noqa: F401

LIBRARIES = {"ceph": "s3fs", "moto": "s3fs", "gcs": "gcsfs"}


@pytest.fixture(autouse=True)
def _loopback_only(monkeypatch):
    keep_clients_on_loopback(monkeypatch)


@pytest.fixture
def place(request, monkeypatch, _loopback_only):
    place = make_place(request.param, request, monkeypatch)
    place.before = place.holders()
    if "project" in request.fixturenames and place.kind in LIBRARIES:
        request.getfixturevalue("project").preload(LIBRARIES[place.kind])
    return place
