import random
from itertools import count

import pytest
from support.file_stores import SERVERS, on

from tidewheel import RemoteTarget, target_for
from tidewheel.errors import UsageError
from tidewheel.stores.files import object_store
from tidewheel.target import FileAlreadyExists


def text(target):
    with target.open() as file:
        return file.read()


@on(*SERVERS, "ftp")
def test_a_directory_needs_success_and_reads_as_its_parts(place):
    parts = {"part-10": b"c\n", "part-9": b"b\n", "part-00000": b"a\n", "part-00001": b""}
    others = {".part-9.crc": b"junk", "_temporary/part-0": b"junk", "_SUCCESS.crc": b"junk"}
    place.put_many({f"set/{name}": content for name, content in {**parts, **others}.items()})
    target = RemoteTarget(place / "set/")
    assert not target.exists() and target.has_remains()
    assert RemoteTarget.fingerprint_many([target]) == [None]
    with pytest.raises(FileNotFoundError, match="_SUCCESS"):
        target.open()
    place.put("set/_SUCCESS", b"")
    assert target.exists() and text(target) == "a\nb\nc\n"
    before = target.fingerprint()
    place.delete("set/part-9")
    assert target.fingerprint() != before


@on("memory")
def test_a_directory_without_parts_does_not_read_as_empty(place):
    place.put_many({"other/_SUCCESS": b"", "other/data.csv": b"1\n", "empty/_SUCCESS": b""})
    assert text(RemoteTarget(place / "empty")) == ""
    with pytest.raises(IsADirectoryError, match="part-"):
        RemoteTarget(place / "other").open()


@on(*SERVERS)
def test_publishing_never_merges_with_or_nests_in_a_directory(place):
    place.put_many({"set/part-0": b"old", "set/_SUCCESS": b""})
    target = RemoteTarget(place / "set")
    with pytest.raises(FileAlreadyExists), target.temporary_path() as path:
        target_for(f"{path}/part-1").write_json(1)
    with pytest.raises(FileNotFoundError, match="Nothing was written"), target.temporary_path():
        pass
    assert place.files() == ["set/_SUCCESS", "set/part-0"]
    place.put("file.csv", b"old")
    with RemoteTarget(place / "file.csv").temporary_path() as path:
        assert path.endswith(".csv")
        target_for(path).write_json(2)
    assert place.get("file.csv").strip() == b"2"


def test_a_whole_bucket_is_never_removed():
    with pytest.raises(UsageError, match="whole store"):
        RemoteTarget("s3://bucket/").remove()


class Killed(BaseException):
    pass


def kill_at(step, store, patch):
    """From this change of the store on, nothing more reaches it, clean-up included."""
    steps = count()

    def mortal(method):
        def call(*arguments):
            if next(steps) >= step:
                raise Killed
            return method(*arguments)

        return call

    for name in ("put", "copy_file", "rename"):
        patch.setattr(store, name, mortal(getattr(store, name)))
    delete = mortal(store.delete_files)
    patch.setattr(store, "delete_files", lambda keys: [delete([key]) for key in keys])


@on("ceph", "webhdfs")
@pytest.mark.parametrize("flag", [{"_SUCCESS": b""}, {}], ids=["complete", "incomplete"])
@pytest.mark.parametrize("direction", ["to the trash", "back"])
def test_a_move_can_be_killed_at_any_step(place, monkeypatch, flag, direction):
    files = {"part-0": b"a", "part-1": b"b", **flag}
    for step in count():
        place.put_many({f"{step}/set/{name}": content for name, content in files.items()})
        target = RemoteTarget(place / f"{step}/set")
        slot = target_for(target.trash_slot("1").address())
        if direction == "back":
            target.move_to(slot)
        with monkeypatch.context() as patch:
            kill_at(step, target.fs.locate(target.path)[0], patch)
            try:
                slot.move_to(target) if direction == "back" else target.move_to(slot)
            except Killed:
                pass
            else:
                break
        assert not target.exists() or text(target).split() == ["a", "b"]
        if slot.has_remains():
            if target.has_remains():
                target.remove()
            slot.move_to(target)
        slot.drop_slot()
        left = [name for name in place.files() if name.startswith(f"{step}/")]
        assert {name.removeprefix(f"{step}/set/"): place.get(name) for name in left} == files
        assert not place.hidden()
    assert step > 0


@on("ceph", "webhdfs")
def test_only_the_named_attempts_temporaries_are_discarded(place):
    kept = [".tw-tmp-live~1.0~out", "out"]
    place.put_many(dict.fromkeys([*kept, ".tw-tmp-dead~1.0~out", ".tw-tmp-dead~1.1~set/part-0"], b"x"))
    RemoteTarget.discard_temporaries([RemoteTarget(place / "out")], {"dead"})
    assert place.files() == kept


@on("ceph", "hdfs", "webhdfs")
def test_a_listing_of_over_a_thousand_files_is_whole(place):
    names = [f"set/part-{number:05}" for number in range(1100)]
    if place.kind in ("hdfs", "webhdfs"):
        client = pytest.importorskip("hdfs_native").Client(place.server.url)
        for name in names:  # empty files need no data node, and so are quick
            client.create(f"{place.path}/{name}").close()
    else:
        place.put_many(dict.fromkeys(names, b""))
    place.put_many({"set/_SUCCESS": b"", names[-1]: b"last"})
    target = RemoteTarget(place / "set")
    assert len(target.fs.listdir(target.path)) == 1101
    assert text(target).split() == ["last"]
    each = [RemoteTarget(place / name) for name in [*names, "set/part-01100"]]
    assert RemoteTarget.exists_many(each) == [True] * 1100 + [False]
    target.remove()
    assert place.files() == []


@on("ceph")
def test_answers_from_listings_are_right_wherever_a_page_ends(place, monkeypatch):
    random_source = random.Random(5)
    names = ["a", "a-", "a.b", "a0", "ab", "a~", "a~~", "b", "b!", "bé", "c", "c/d", "é", "z"]
    names += [f"day-{number}/out" for number in range(8)]
    shapes = [[], [""], ["/part-0"], ["/part-0", "/_SUCCESS", "/A"]]
    chosen = {name: random_source.choice(shapes) for name in names if name != "c"} | {"c": []}
    place.put_many({name + end: b"%30r" % name for name, ends in chosen.items() for end in ends})
    targets = [RemoteTarget(place / name) for name in names]
    present = [chosen[name] in (shapes[1], shapes[3]) for name in names]
    marks = [target.fingerprint() for target in targets]
    assert [mark is not None for mark in marks] == present
    store = targets[0].fs.locate(place.url)[0]
    monkeypatch.setattr(object_store, "_FEWEST_WORTH_A_PAGE", 1)
    monkeypatch.setattr(object_store, "_FEWEST_WORTH_ANOTHER", 1)
    pages = store.pages
    for page_size in (1, 2, 3, 5, 7, 1000):
        monkeypatch.setattr(
            store, "pages", lambda *where, size=page_size, **more: pages(*where, size=size, **more)
        )
        assert RemoteTarget.exists_many(targets) == present
        assert RemoteTarget.fingerprint_many(targets) == marks


@on("ceph")
def test_many_targets_take_few_requests(place, monkeypatch):
    names = [f"2026-{number:03}/out.json" for number in range(100)]
    place.put_many({name: b"%d" % number for number, name in enumerate(names[:90])})
    targets = [RemoteTarget(place / name) for name in names]
    store, calls = targets[0].fs.locate(place.url)[0], []
    call = store._call
    monkeypatch.setattr(store, "_call", lambda method, **rest: calls.append(method) or call(method, **rest))
    assert sum(map(bool, RemoteTarget.fingerprint_many(targets))) == 90
    assert len(calls) <= 2
    calls.clear()
    assert targets[-1].fingerprint() is None and not targets[-1].has_remains()
    assert len(calls) == 2
    place.put(f"{names[-1]}/part", b"made by somebody else meanwhile")
    assert targets[-1].has_remains()


@on("webhdfs")
def test_a_killed_copy_to_the_trash_is_cleared_with_its_slot(place, monkeypatch):
    place.put("out", b"content")
    target = RemoteTarget(place / "out")
    slot = target_for(target.trash_slot("attempt.1-0").path)
    with monkeypatch.context() as patch, pytest.raises(Killed):
        kill_at(2, target.fs.locate(target.path)[0], patch)
        target.copy_to(slot)
    assert place.hidden() and not slot.has_remains()
    slot.drop_slot()
    assert place.files() == ["out"] and not place.hidden()
