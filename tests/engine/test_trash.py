"""What the engine moves, what it leaves alone, and clean, restore and gc."""

import os
import shutil
import tempfile

import pytest


def trashed(project):
    return sorted(path.read_text() for path in (project / ".tidewheel/trash").rglob("*") if path.is_file())


def test_replaced_version_can_be_restored_until_it_expires(chain):
    assert chain.cli("rerun", "Parse").ran == ["Parse"]
    assert trashed(chain) == []  # identical to its successor
    chain.edit("pipeline.py", '"v1:"', '"v2:"')
    chain.cli("run", "Parse")
    assert len(chain.cli("restore", "Parse", "--list", "--json").json["versions"]) == 1
    assert chain.cli("restore", "Parse").status == 0
    assert (chain.read("data/parse.txt"), trashed(chain)) == ("v1:Parse(Fetch())", ["v2:Parse(Fetch())"])
    assert chain.cli("run", "Export").ran == []
    assert chain.cli("gc", "--json").json["versions"] == 0
    chain.env["TIDEWHEEL_NOW"] = "2999-01-01T00:00+00:00"
    assert chain.cli("gc", "--json").json["versions"] == 1
    assert trashed(chain) == [] and chain.cli("history", "--json").json["runs"] == []
    assert chain.cli("restore", "Parse").status == 1
    assert chain.cli("run", "Export").ran == []


def test_hand_edit_survives_its_rebuild_in_the_trash(chain):
    chain.write("data/export.txt", "my own notes")
    chain.cli("run", "Export")
    assert trashed(chain) == ["my own notes"]


def test_clean_is_a_preview_unless_told(chain):
    preview = chain.cli("clean", "Parse", "--downstream")
    assert "data/export.txt" in preview.stdout and len(os.listdir(chain / "data")) == 3
    chain.cli("clean", "Parse", "--downstream", "--yes")
    assert os.listdir(chain / "data") == ["fetch.txt"] and len(trashed(chain)) == 2
    chain.cli("restore", "Parse")
    assert chain.cli("run", "Export").ran == ["Export"]


def test_rebuild_starts_without_its_outputs_and_they_come_back_as_a_set(steps):
    steps.chain("""
        @tw.requires(Parse)
        class Pair(tw.Task):
            def output(self):
                return [tw.LocalTarget("data/one.txt"), tw.LocalTarget("data/parts")]
            def run(self):
                one, parts = self.output()
                assert not one.exists() and not parts.exists()
                text = self.input().open().read()
                with one.open("w") as file:
                    file.write(text)
                with parts.temporary_path() as path:
                    os.mkdir(path)
                    open(f"{path}/0", "w").write(text)
                    assert not trial("fail")
    """)
    steps.cli("run", "Pair")
    steps.edit("pipeline.py", '"v1:"', '"v2:"')
    steps.arm("fail")
    assert steps.cli("run", "Pair").status == 1
    assert steps.read("data/one.txt") == steps.read("data/parts/0") == "v1:Parse(Fetch())"
    steps.disarm("fail")
    assert steps.cli("run", "Pair").status == 0
    assert steps.read("data/one.txt") == steps.read("data/parts/0") == "v2:Parse(Fetch())"
    assert not [name for name in os.listdir(steps / "data") if name.startswith(".")]


@pytest.mark.parametrize("workers", [1, 2])
def test_tasks_with_their_own_complete_may_append_to_one_file(steps, workers):
    steps.steps("""
        class Append(tw.Task):
            n = tw.IntParameter()
            def output(self):
                return tw.LocalTarget("log.txt")
            def complete(self):
                return self.output().exists() and f"line {self.n}" in self.output().open().read()
            def run(self):
                with open("log.txt", "a") as file:
                    file.write(f"line {self.n}\\n")
                assert self.n != 2 or not trial("fail")
        class All(tw.WrapperTask):
            def requires(self):
                return [Append(n) for n in range(4)]
    """)
    steps.arm("fail")
    assert steps.cli("run", "All", "--workers", workers).status == 1
    assert sorted(steps.read("log.txt").splitlines()) == ["line 0", "line 1", "line 3"]
    steps.disarm("fail")
    assert steps.cli("run", "All", "--workers", workers).status == 0
    assert len(steps.read("log.txt").splitlines()) == 4


def test_pass_through_output_is_not_moved_nor_trusted_after_a_failure(steps):
    steps.chain("""
        @tw.requires(Parse)
        class Validate(tw.Task):
            def output(self):
                return self.input()
            def run(self):
                ran(self)
                assert self.input().exists() and not trial("invalid")
    """)
    steps.arm("invalid")
    assert steps.cli("run", "Validate").ran == ["Fetch", "Parse", "Validate"]
    steps.disarm("invalid")
    assert steps.cli("run", "Validate").ran == ["Validate"]
    steps.edit("pipeline.py", '"v1:"', '"v2:"')
    assert steps.cli("run", "Validate").ran == ["Parse", "Validate"]
    steps.cli("clean", "Validate", "--yes")
    assert steps.cli("run", "Validate").ran == []


@pytest.mark.parametrize("folder", ["data", "."])
def test_directory_with_other_outputs_or_the_ledger_is_not_moved(steps, folder):
    steps.chain(f"""
        class Folder(tw.Task):
            def output(self):
                return tw.LocalTarget({folder!r})
            def run(self):
                ran(self)
                assert os.path.exists("data/export.txt")
    """)
    steps.cli("run", "Export")
    assert steps.cli("rerun", "Folder").status == 0
    steps.cli("clean", "Folder", "--yes")
    assert steps.cli("run", "Export").ran == []


@pytest.mark.parametrize("end", ["raise ValueError", "os.kill(os.getpid(), signal.SIGKILL)"])
def test_marker_left_by_an_unfinished_attempt_holds_the_task(steps, end):
    steps.chain(f"""
        class Marker(tw.Target):
            def exists(self):
                return os.path.exists("marker")
        @tw.requires(Parse)
        class Load(tw.Task):
            retry_count, retry_delay = 2, 0
            def output(self):
                return Marker()
            def run(self):
                ran(self)
                open("marker", "w").close()
                {end}
    """)
    assert steps.cli("run", "Load").ran == ["Fetch", "Parse", "Load"]
    for check in ("fresh", "exists"):
        held = steps.cli("run", "Load", "--check", check)
        assert (held.status, held.ran) == (3, []) and "cannot be undone" in held.stdout
    steps.cli("accept", "Load")
    assert steps.cli("run", "Load").status == 0


def test_gc_removes_the_temporary_files_of_dead_processes_only(chain):
    write = "import tidewheel as tw, os, probe; f = tw.LocalTarget('side/{}').open('w'); {}"
    chain.python("-c", write.format("dead", "os._exit(0)"))
    alive = chain.start_python("-c", write.format("alive", "probe.gate('writing'); f.close()"))
    chain.wait_at("writing")
    assert chain.cli("gc", "--json").json["temporary_files"] == 1
    chain.open_gate("writing")
    chain.finish(alive)
    assert os.listdir(chain / "side") == ["alive"]


@pytest.mark.skipif(not os.path.isdir("/dev/shm"), reason="needs a second file system")
def test_trash_works_across_file_systems(chain, request):
    elsewhere = tempfile.mkdtemp(dir="/dev/shm")
    request.addfinalizer(lambda: shutil.rmtree(elsewhere))
    shutil.move(chain / "data", elsewhere)
    (chain / "data").symlink_to(f"{elsewhere}/data")
    chain.edit("pipeline.py", '"v1:"', '"v2:"')
    assert chain.cli("run", "Export").ran == ["Parse", "Export"]
    chain.cli("restore", "Parse")
    assert chain.read("data/parse.txt") == "v1:Parse(Fetch())"


def test_output_with_no_trash_is_not_removed_for_a_task_that_is_merely_incomplete(steps):
    steps.steps("""
        class Table(tw.Target):
            def exists(self):
                return os.path.exists("table")
            def remove(self):
                os.remove("table")
        class Load(Step):
            def output(self):
                return [Table(), super().output()]
            def run(self):
                raise ValueError
    """)
    steps.write("table", "rows")
    assert steps.cli("run", "Load").status == 1 and steps.read("table") == "rows"


def test_part_of_the_outputs_is_no_version_to_restore(steps):
    steps.chain("""
        @tw.requires(Parse)
        class Two(tw.Task):
            def output(self):
                return [tw.LocalTarget("a"), tw.LocalTarget("b")]
            def run(self):
                for target in self.output():
                    target.write_json(trial("other"))
    """)
    steps.cli("run", "Two")
    (steps / "b").unlink()
    steps.arm("other")
    steps.cli("run", "Two")
    assert steps.cli("restore", "Two").status == 1 and (steps / "b").exists()


def test_accept_after_a_kill_says_where_the_file_went(steps):
    steps.steps("class Dies(Step):\n    def text(self):\n        os.kill(os.getpid(), signal.SIGKILL)")
    steps.cli("run", "Dies")
    steps.write("data/dies.txt", "downloaded by hand")
    refused = steps.cli("accept", "Dies")
    assert refused.status == 1
    assert steps.cli(*refused.stderr.partition("with: tidewheel")[2].partition(",")[0].split()).status == 0
    assert (steps.cli("run", "Dies").ran, steps.read("data/dies.txt")) == ([], "downloaded by hand")


def test_directory_with_its_own_complete_can_be_published_again(steps):
    steps.steps("""
        class Parts(tw.Task):
            def output(self):
                return tw.LocalTarget("parts")
            def complete(self):
                return os.path.exists("parts/0")
            def run(self):
                with self.output().temporary_path() as path:
                    tw.LocalTarget(f"{path}/0").write_json(trial("other"))
    """)
    steps.cli("run", "Parts")
    steps.arm("other")
    assert steps.cli("rerun", "Parts").status == 0
    assert (steps.read("parts/0").strip(), [text.strip() for text in trashed(steps)]) == ("true", ["false"])
