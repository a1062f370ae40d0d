"""Whole pipelines whose outputs are in a store."""

import os
import shutil

import pytest
from support.file_stores import BUCKET, SERVERS, on
from support.servers import free_port

import tidewheel as tw

RAW = b"apple 1\nbanana 2\ncherry 3\n"
PARSED = b"apple,1\nbanana,2\ncherry,3\n"
EXPORTED = b"name,price\n" + PARSED
ran, faults = [], set()


class Step(tw.Task):
    def output(self):
        return tw.target_for(f"{os.environ['PLACE']}/{self.task_family.lower()}")

    def run(self):
        ran.append(self.task_family)
        with self.output().open("wb") as file:
            file.write(self.content())
            if "inside" in faults:
                raise ValueError("while writing")
        if "after" in faults:
            raise ValueError("after writing")


class Fetch(Step):
    def content(self):
        return RAW


@tw.requires(Fetch)
class Parse(Step):
    def content(self):
        with self.input().open("rb") as file:
            return file.read().replace(b" ", b",")


@tw.requires(Parse)
class Export(Step):
    def content(self):
        with self.input().open("rb") as file:
            return b"name,price\n" + file.read()


def build(*armed, task=Export, succeeds=True, **options):
    ran.clear()
    faults.clear()
    faults.update(armed)
    result = tw.build([task()], detailed_summary=True, **options)
    assert bool(result) == succeeds, result.summary_text
    return ran


def outputs(place):
    return [name for name in place.files() if ".tw-trash" not in name]


@on(*SERVERS)
def test_damage(place, monkeypatch):
    monkeypatch.setenv("PLACE", place.url)
    assert build() == ["Fetch", "Parse", "Export"]
    assert build() == build(check="exists") == []

    place.delete("parse")
    assert build(check="exists") == []
    assert build() == ["Parse"]
    place.delete("export")
    assert build() == ["Export"]
    place.delete("parse"), place.delete("export")
    assert build(check="exists") == ["Parse", "Export"]

    for fault in ("inside", "after"):
        place.delete("parse"), place.delete("export")
        assert build(fault, succeeds=False) == ["Parse"]
        assert outputs(place) == ["fetch"]
        assert build() == ["Parse", "Export"]

    place.put("export", EXPORTED[:-5])
    assert build(check="exists") == []
    assert build() == ["Export"] and place.get("export") == EXPORTED

    place.put("fetch", RAW)  # the same bytes, written again
    assert build() == []

    place.put("fetch", RAW.replace(b"3", b"4"))
    assert build(check="exists") == []
    assert build("after", succeeds=False) == ["Parse"]
    assert place.get("parse") == PARSED
    assert build() == ["Parse", "Export"] and place.get("export").endswith(b"4\n")

    monkeypatch.setattr(Parse, "code_version", "2")
    assert build() == ["Parse"]

    shutil.rmtree(".tidewheel")
    assert build() == []

    place.delete("fetch")
    assert build() == []
    monkeypatch.setattr(Parse, "code_version", "3")
    assert build(succeeds=False) == []
    assert outputs(place) == ["export", "parse"]


class Appender(Step):
    def lines(self):
        if not self.output().exists():
            return []
        with self.output().open("rb") as file:
            return file.readlines()

    def complete(self):
        return len(self.lines()) == 3

    def content(self):
        return b"".join(self.lines()) + b"the rest\n"


@on("ceph", "webhdfs")
def test_a_task_that_judges_itself_keeps_its_output_through_a_failure(place, monkeypatch):
    monkeypatch.setenv("PLACE", place.url)
    place.put("appender", b"one\ntwo\n")
    assert build("after", task=Appender, succeeds=False) == ["Appender"]
    assert place.get("appender") == b"one\ntwo\n"
    assert build(task=Appender) == ["Appender"]
    assert place.get("appender") == b"one\ntwo\nthe rest\n"


DAILY = """
    from tidewheel.stores.files import s3
    from tidewheel.stores.files.folder_store import FolderStore

    class Source(tw.ExternalTask):
        def output(self):
            return tw.LocalTarget("source")

    class Parts(tw.TaskDay):
        def requires(self):
            return Source()

        def run(self):
            ran(self)
            with self.output().temporary_path() as path:
                for number, line in enumerate(self.input().open()):
                    with tw.target_for(f"{path}/part-{number}").open("w") as file:
                        file.write(line)
                    if trial("between parts"):
                        gate("midway")

    @tw.requires(Parts)
    class Joined(tw.TaskDay):
        def run(self):
            ran(self)
            with self.input().open() as parts, self.output().open("w") as file:
                file.write(parts.read())
                if trial("in a file"):
                    file.write("x" * (11 << 20))
                    stop_in_the_upload(self.output())

    def stop_in_the_upload(target):
        store, _ = target.fs.locate(target.path)
        if isinstance(store, s3.S3Store):
            s3.PART_SIZE, call = 5 << 20, store._call
            store._call = lambda name, **rest: gate("midway") if rest.get("PartNumber") == 2 else call(name, **rest)
        elif isinstance(store, FolderStore):
            store.rename = lambda *keys: gate("midway")
        else:
            gate("midway")
"""
JOINED = ("Joined", "--date", "2026-11-03")
RESULT = "2026-11-03/joined.json"


@pytest.fixture
def daily(project, place):
    project.pipeline(DAILY, f'root_dir = "{place.url}"')
    project.write("source", "the first version\nin two lines\n")
    first = project.cli("run", *JOINED, "--workers", 2)
    assert first.ran == ["Parts", "Joined"], first.text
    project.write("source", "the second version\nin two lines\n")
    return project


def kill_midway(project, trial):
    project.arm(trial)
    process = project.start("run", *JOINED)
    project.wait_at("midway")
    process.kill()
    project.disarm(trial)
    (project / "midway.reached").unlink()
    return project.finish(process).ran


def unfinished_uploads(place):
    listing = place.client.call_s3("list_multipart_uploads", Bucket=BUCKET) if place.kind == "ceph" else {}
    return listing.get("Uploads", [])


@on(*SERVERS)
def test_a_kill_in_mid_write_leaves_nothing_torn(daily, place):
    assert kill_midway(daily, "between parts") == ["Parts"]
    assert any(".tw-tmp-" in name for name in place.hidden()) and place.files() == [RESULT]
    assert kill_midway(daily, "in a file") == ["Parts", "Joined"]
    assert RESULT not in place.files()
    assert len(unfinished_uploads(place)) == (place.kind == "ceph")

    last = daily.cli("run", *JOINED)
    assert (last.status, last.ran) == (0, ["Joined"]), last.text
    assert place.get(RESULT) == b"the second version\nin two lines\n"
    assert not [name for name in place.files() + place.hidden() if ".tw-tmp-" in name]
    assert not unfinished_uploads(place)
    assert not (daily / "data").exists()


@on("ceph")
def test_the_trash_in_a_store(daily, place):
    assert daily.cli("run", *JOINED).ran == ["Parts", "Joined"]
    assert daily.cli("restore", *JOINED).status == 0
    assert place.get(RESULT) == b"the first version\nin two lines\n"
    assert daily.cli("clean", "Parts", *JOINED[1:], "--yes").status == 0
    assert place.files() == [RESULT] and place.hidden()
    daily.env["TIDEWHEEL_TRASH_DAYS"] = "0"
    assert daily.cli("gc").status == 0
    assert place.files() == [RESULT] and not place.hidden()


@on("ceph")
def test_a_new_ledger_does_not_adopt_what_the_last_one_made(daily, place):
    (daily / ".tidewheel").rename(daily / "lasting")
    refused = daily.cli("run", *JOINED)
    assert (refused.status, refused.ran) == (2, []) and "state_dir" in refused.text
    daily.env["TIDEWHEEL_STATE_DIR"] = "lasting"
    assert daily.cli("run", *JOINED).ran == ["Parts", "Joined"]


@on("ceph")
def test_a_wrong_password_or_no_server_runs_nothing(project, place):
    project.write("source", "text\n")
    project.pipeline(DAILY, f'root_dir = "{place.url.replace("://", "://key:hunter2-wrong@")}"')
    refused = project.cli("run", *JOINED)
    project.pipeline(DAILY, f'root_dir = "webhdfs://me:hunter2-wrong@127.0.0.1:{free_port()}/data"')
    down = project.cli("run", *JOINED)
    for outcome, store in ((refused, "S3"), (down, "WebHDFS")):
        assert (outcome.status, outcome.ran) == (1, []), outcome.text
        assert store in outcome.text and "hunter2" not in outcome.text and "Traceback" not in outcome.text
    kept = [path.read_bytes() for path in (project / ".tidewheel").rglob("*") if path.is_file()]
    assert not any(b"hunter2" in content for content in kept)


def test_another_tasks_output_is_no_part_of_a_directory(tmp_path, monkeypatch):
    pytest.importorskip("fsspec")
    monkeypatch.setenv("PLACE", f"file://{tmp_path}/store")

    @tw.requires(Fetch)
    class Folder(Step):
        def run(self):
            with self.output().temporary_path() as url:
                tw.target_for(f"{url}/part-0").write_json("the folder's own")

    @tw.requires(Folder)
    class Inside(Fetch):
        def output(self):
            return tw.target_for(f"{self.input().path}/summary")

    assert build(task=Inside) == ["Fetch", "Inside"]
    assert build(task=Inside) == build(task=Folder) == []
    (tmp_path / "store/folder/part-0").write_text("edited by hand")
    build(task=Folder, succeeds=False)
