"""The trash of a store: out of the readers' sight, as private as the original, and whole."""

import os
import re
from contextlib import nullcontext
from fnmatch import fnmatch

import pytest
from support.file_stores import on

import tidewheel as tw
from tidewheel import RemoteTarget, clock, target_for
from tidewheel.mock import MockTarget
from tidewheel.running import AttemptContext, attempt_in_context
from tidewheel.stores.files import companions, slots
from tidewheel.target import FileAlreadyExists

EVERYWHERE = ("moto", "gcs", "hdfs", "webhdfs", "ftp", "memory", "file")
PATTERNS = ("*.json", "*.json*", "*.parquet", "*.parquet/*", "*/part-*", "*/_SUCCESS", "*/day=1/*")
SET = {"_SUCCESS": b"", "day=1/part-0.parquet": b"rows", "a,b.json": b"[]", ".part-0.crc": b"crc"}


@pytest.fixture(autouse=True)
def _in_a_project(tmp_path):
    (tmp_path / ".tidewheel").mkdir()


def write(target, text):
    with target.open("w") as file:
        file.write(text)


def read(target):
    with target.open() as file:
        return file.read()


def contents(place):
    return {name: place.get(name) for name in place.files() if "/.tw-trash/with-" not in f"/{name}"}


def set_aside(capsys):
    """What the messages say was kept."""
    return [target_for(url) for url in re.findall(r"target_for\('(.*?)'\)", capsys.readouterr().err)]


@on(*EVERYWHERE)
@pytest.mark.parametrize("how", ["move_to", "copy_to"])
def test_no_reader_sees_a_version_and_all_of_it_comes_back(place, how):
    left_out = {".tw-trash/1-old": b"a version", ".tw-tmp-x~1.0~y": b"somebody's work"}
    files = {"out.json": b"[1]", **{f"set.parquet/{name}": data for name, data in (SET | left_out).items()}}
    place.put_many(files)
    targets = [RemoteTarget(place / name) for name in ("out.json", "set.parquet")]
    marks = RemoteTarget.fingerprint_many(targets)
    for target in targets:
        getattr(target, how)(slot := target.trash_slot("1"))
        assert target.has_same_content(slot) == (how == "copy_to")
        if how == "copy_to":
            target.remove()
    assert place.files() == []
    assert len(place.hidden()) >= len(files)
    assert not [name for name in place.hidden() if any(fnmatch(name, pattern) for pattern in PATTERNS)]
    assert RemoteTarget.fingerprint_many([target.trash_slot("1") for target in targets]) == marks
    for target in targets:
        target.trash_slot("1").move_to(target)
    assert contents(place) == files and not place.hidden()


@on("file")
def test_duckdb_sums_only_the_new_version(place, tmp_path):
    duckdb = pytest.importorskip("duckdb")
    target = RemoteTarget(place / "lake/day/total.json")
    target.write_json({"n": 1})
    target.move_to(target.trash_slot("1"))
    with target.temporary_path() as url:
        target_for(url).write_json({"n": 10})
        assert place.files() == []
    for pattern in (f"{place.path}/lake/**/*.json", f"{place.path}/**", f"{tmp_path}/**/*.json"):
        assert duckdb.sql(f"SELECT sum(n) FROM read_json('{pattern}')").fetchall() == [(10,)]


@on("memory")
def test_a_file_that_fingerprints_leave_out_makes_a_version_worth_keeping(place):
    place.put_many({"set/_SUCCESS": b"", "set/part-0": b"rows", "set/.tw-trash/1-x": b"a version"})
    target = RemoteTarget(place / "set")
    target.copy_to(slot := target.trash_slot("1"))
    place.delete("set/.tw-trash/1-x")
    assert target.fingerprint() == slot.fingerprint() and not target.has_same_content(slot)


@on("moto", "webhdfs", "memory")
def test_a_version_that_the_first_release_kept_is_found(place):
    place.put_many({".tw-trash/1-out": b"old", ".tw-trash/2-set/a.json": b"[]", ".tw-trash/3-out": b"older"})
    if place.kind != "webhdfs":
        place.put(".tw-trash/2-set/.tw-whole", b"")
    for name, version in (("out", "1"), ("set", "2"), ("out", "3")):
        target = RemoteTarget(place / name)
        assert not target.trash_slot(version).has_remains()
        [slot] = [slot for slot in target.other_trash_slots(version) if slot.has_remains()]
        slot.drop_slot() if version == "3" else slot.move_to(target)
    assert contents(place) == {"out": b"old", "set/a.json": b"[]"}


@on("memory")
def test_a_setting_keeps_the_trash_in_a_folder(place):
    folder = f"{place.path}/team".strip("/")
    target = RemoteTarget(place / "team/day/out", trash_in=folder)
    write(target, "old")
    target.move_to(target.trash_slot("1"))
    assert [name.startswith("team/.tw-trash/") for name in place.files()] == [True]
    assert any(slot.has_remains() for slot in RemoteTarget(target.path).other_trash_slots("1"))


def mode(place, path):
    info = place.client.info(path)
    return int(info["permission"], 8) if "permission" in info else info["mode"] & 0o777


@on("hdfs", "webhdfs", "file")
@pytest.mark.parametrize(("outer", "own", "expected"), [(0o700, 0o755, 0o700), (0o755, 0o770, 0o770)])
def test_the_trash_lets_in_nobody_whom_the_folders_keep_out(place, outer, own, expected):
    place.put("outer/own/out", b"secret")
    for name, bits in (("outer", outer), ("outer/own", own), ("outer/own/out", 0o640)):
        place.client.chmod(f"{place.path}/{name}", bits if place.kind == "file" else f"{bits:o}")
    target = RemoteTarget(place / "outer/own/out")
    target.copy_to(slot := target.trash_slot("1"))
    path = "/" + slot.fs.locate(slot.path)[1]
    assert (mode(place, os.path.dirname(path)), mode(place, path)) == (expected, 0o640)
    with target.temporary_path() as url:
        write(work := target_for(url), "new")
        assert mode(place, os.path.dirname("/" + work.fs.locate(url)[1])) == expected


@on("webhdfs", "file")
@pytest.mark.parametrize("way", ["open", "temporary_path"])
def test_a_rebuilt_file_keeps_its_mode(place, monkeypatch, way):
    class Private(tw.Task):
        rebuild_policy = "auto"

        def output(self):
            return RemoteTarget(place / "out")

        def run(self):
            with self.output().temporary_path() if way != "open" else nullcontext(self.output().path) as url:
                write(target_for(url), str(self.code_version))

    assert tw.build([Private()])
    place.client.chmod(f"{place.path}/out", 0o600 if place.kind == "file" else "600")
    monkeypatch.setattr(Private, "code_version", "2")
    assert tw.build([Private()])
    assert (place.get("out"), mode(place, f"{place.path}/out")) == (b"2", 0o600)


@on("file")
def test_links_stay_what_they_are(place):
    place.put_many({"real/_SUCCESS": b"", "real/part-0": b"rows", "elsewhere/a.json": b"[]"})
    os.symlink("real", f"{place.path}/link")
    os.symlink(f"{place.path}/elsewhere", f"{place.path}/real/inner")
    os.mkdir(f"{place.path}/real/empty")
    target = RemoteTarget(place / "link")
    for how in (target.move_to, target.copy_to):
        how(slot := target.trash_slot("1"))
        assert place.get("elsewhere/a.json") == b"[]"
        if target.has_remains():
            target.remove()
        slot.move_to(target)
        assert os.path.islink(f"{place.path}/link") and os.path.islink(f"{place.path}/real/inner")
        assert sorted(os.listdir(f"{place.path}/link")) == ["_SUCCESS", "empty", "inner", "part-0"]


def write_shapefile(target, text, extensions=("shp", "dbf", "shx")):
    with target.temporary_path() as path:
        for extension in extensions:
            write(target.at(path.removesuffix("shp") + extension), text if extension == "dbf" else extension)


@on("moto", "webhdfs", "memory", "file")
def test_companions_are_published_and_belong_to_their_file(place, capsys):
    place.put("roads.txt", b"no companion")
    target = RemoteTarget(place / "roads.shp")
    write_shapefile(target, "old", ("shp", "dbf", "shx", "prj"))
    old, before = contents(place), target.fingerprint()
    assert sorted(old) == ["roads.dbf", "roads.prj", "roads.shp", "roads.shx", "roads.txt"]
    target.move_to(first := target.trash_slot("1"))
    assert place.files() == ["roads.txt"]
    write_shapefile(target, "new", ("shp", "dbf", "shx", "prj"))
    assert target.fingerprint() != before and not target.has_same_content(first)
    target.move_to(target.trash_slot("2"))
    first.move_to(target)
    assert (contents(place), target.fingerprint(), set_aside(capsys)) == (old, before, [])
    target.trash_slot("2").drop_slot()
    assert not place.hidden()

    write_shapefile(target, "newest")
    assert "roads.prj" not in place.files()
    assert {"old", "prj"} <= {read(kept) for kept in set_aside(capsys)}


@on("moto", "gcs", "memory")
@pytest.mark.parametrize("name", ["table.csv", "model"])
def test_companions_count_whatever_the_format(place, name):
    def publish(schema):
        with target.temporary_path() as path:
            write(target.at(path), "the same rows as ever")
            write(target.at(f"{path}.schema"), schema)
        return fingerprint()

    def fingerprint():
        assert RemoteTarget.fingerprint_many(targets)[5] == target.fingerprint()
        return target.fingerprint()

    targets = [RemoteTarget(place / f"{day}/{name}") for day in range(10)]
    target = targets[5]
    before = publish("old")
    target.move_to(first := target.trash_slot("1"))
    assert publish("new") != before
    target.move_to(second := target.trash_slot("2"))
    first.move_to(target)
    assert fingerprint() == before

    store, key = target.fs.locate(target.path)
    store.delete_files([companions.flag_of(key)])  # as an earlier release published it
    plain = fingerprint()
    target.move_to(third := target.trash_slot("3"))
    second.move_to(target)
    target.move_to(fourth := target.trash_slot("4"))
    third.move_to(target)
    assert fingerprint() == plain != before
    for slot in (first, second, third, fourth):
        slot.drop_slot()
    assert not place.hidden()


@on("memory")
def test_companions_that_are_declared_outputs_stand_alone(place):
    class Roads(tw.Task):
        def output(self):
            return [target_for(place / f"roads.{extension}") for extension in ("shp", "dbf", "shx")]

        def run(self):
            write_shapefile(self.output()[0], "rows")

    Roads().run()
    target = Roads().output()[0]
    target.move_to(target.trash_slot("1"))
    assert place.files() == ["roads.dbf", "roads.shx"]


@on("moto", "webhdfs", "memory")
@pytest.mark.parametrize("end", ["an error", "a kill"])
def test_what_was_moved_to_a_temporary_path_outlives(place, end, capsys, monkeypatch):
    place.put("inbox/a.json", b"the only copy")
    target = RemoteTarget(place / "out")
    token = attempt_in_context.set(AttemptContext("run.1", lambda *_: None))
    block = target.temporary_path()
    target.fs.move(place / "inbox/a.json", f"{block.__enter__()}/a.json")
    attempt_in_context.reset(token)
    if end == "a kill":
        RemoteTarget.discard_temporaries([target], {"run.1"})
    else:
        block.__exit__(ValueError, ValueError(), None)
    assert place.files() == [] and not [name for name in place.hidden() if name.endswith(".json")]
    [kept] = set_aside(capsys)
    monkeypatch.setattr(clock, "now", lambda: 4e9)
    assert not slots.has_expired(kept.path.split("/")[-2])
    kept.move(place / "back")
    assert contents(place) == {"back/out/a.json": b"the only copy"}


@on("memory")
def test_what_is_set_aside_expires(place, monkeypatch, capsys):
    target = RemoteTarget(place / "out")
    for text in ("first", "second"):
        with target.temporary_path() as url:
            write(target_for(url), text)
    [kept] = set_aside(capsys)
    now = clock.now()
    for days, is_kept in ((30, True), (32, False)):
        monkeypatch.setattr(clock, "now", lambda days=days: now + days * 86400)
        target.fs.locate(target.path)[0].swept.clear()  # as in a new process
        target.trash_slot("1").drop_slot()
        assert kept.has_remains() == is_kept
    assert read(target) == "second"


@on("memory", "file")
def test_a_directory_is_replaced_only_once_the_engine_has_a_copy(place, capsys):
    place.put_many({"set/part-0": b"old", "set/_SUCCESS": b""})
    target = RemoteTarget(place / "set")

    def publish():
        with target.temporary_path() as url:
            write(target_for(f"{url}/part-1"), "new")

    token = attempt_in_context.set(AttemptContext("run.1", lambda *_: None))
    try:
        with pytest.raises(FileAlreadyExists):
            publish()
        assert len(set_aside(capsys)) == 1
        target.copy_to(slot := target.trash_slot("run.1-0"))
        publish()
    finally:
        attempt_in_context.reset(token)
    assert (read(target).strip(), read(slot).strip(), set_aside(capsys)) == ("new", "old", [])


def test_a_custom_store_disguises_its_trash_and_publishes_companions(capsys):
    folder = os.urandom(4).hex()
    shapes, parts = MockTarget(f"{folder}/roads.shp"), MockTarget(f"{folder}/set")
    write_shapefile(shapes, "rows")
    assert shapes.fs.listdir(folder) == [f"{folder}/roads.{end}" for end in ("dbf", "shp", "shx")]

    write(parts.at(f"{folder}/set/part-0.json"), "[]")
    parts.copy_to(parts.trash_slot("1"))
    parts.move_to(parts.trash_slot("2"))
    hidden = parts.fs.listdir(f"{folder}/.tw-trash")
    assert len(hidden) == 2 and not any(fnmatch(name, pattern) for name in hidden for pattern in PATTERNS)
    parts.trash_slot("1").move_to(parts)
    assert parts.fs.listdir(parts.path) == [f"{folder}/set/part-0.json"]

    write(parts.at(f"{folder}/.tw-trash/0-set"), "of the first release")
    assert [read(slot) for slot in parts.other_trash_slots("0")] == ["of the first release"]

    with pytest.raises(ZeroDivisionError), MockTarget(f"{folder}/out").temporary_path() as path:
        shapes.fs.move(f"{folder}/roads.dbf", path)
        raise ZeroDivisionError
    assert read(MockTarget(re.search(r"at\('(.*?)'\)", capsys.readouterr().err)[1])) == "rows"
