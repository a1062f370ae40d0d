"""Which changes to files are side effects."""

import pytest

CHANGES = {
    "Append": 'open("kept/audit.csv", "a").write("x")',
    "AppendToNew": 'open("new.csv", "a").write("x")',
    "AppendInCache": 'open("cache/sent.csv", "a").write("x")',
    "AppendToNewInCache": 'open("cache/new.csv", "a").write("x")',
    "Overwrite": 'Path("kept/latest.txt").write_text("x")',
    "Drop": 'Path("kept/mail.eml").write_text("x")',
    "LeaveBehind": 'Path("data/copy.txt").write_text("x")',
    "InNewFolder": 'os.makedirs("exports/today"); Path("exports/today/a").write_text("x")',
    "Rename": 'os.rename("kept/inbox.txt", "kept/done.txt")',
    "Remove": 'os.remove("kept/old.txt")',
    "RemoveTree": 'shutil.rmtree("kept/tree")',
    "Truncate": 'os.truncate("kept/long.txt", 0)',
    "Link": 'os.symlink("audit.csv", "kept/link")',
    "Copy": 'shutil.copy(self.input().path, "kept/copied.txt")',
    "OtherTarget": 'tw.LocalTarget("kept/other.json").write_json(1)',
    "ReplaceFromTemporary": 'Path("x.tmp").write_text("x"); os.replace("x.tmp", "kept/replaced.txt")',
    "Outside": 'open("../outside.csv", "a").write("x")',
    "OpenedAtImport": 'print("x", file=JOURNAL, flush=True)',
    "CsvWriterFromImport": 'ROWS.writerow(["x"])',
    "FromItsRows": 'self.output().write_jsonl(os.remove(name) for name in ["kept/drawn.txt"])',
}
TOP = """
    import csv, shutil
    from pathlib import Path
    JOURNAL = open("kept/journal.txt", "a")
    ROWS = csv.writer(open("kept/rows.csv", "a", buffering=1))
"""
KEPT = "audit.csv latest.txt inbox.txt old.txt tree/leaf long.txt replaced.txt journal.txt rows.csv drawn.txt"


@pytest.fixture
def project(project):
    """One folder down, so that there is an outside."""
    (project / "home").mkdir()
    project = type(project)(project / "home")
    for name in KEPT.split():
        project.write(f"kept/{name}", "kept")
    project.write("cache/sent.csv", "kept")
    return project


def files_in(folder):
    return {str(path.relative_to(folder)): path.read_text() for path in folder.rglob("*") if path.is_file()}


@pytest.mark.parametrize("workers", ["1", "2"])
def test_a_rebuild_is_stopped_before_it_changes_another_file(lab, project, workers):
    lab.write(CHANGES, TOP, acts=False)
    lab.check_stopped("--workers", workers)
    assert files_in(project / "kept") == dict.fromkeys(KEPT.split(), "kept")
    for name in ("new.csv", "data/copy.txt", "exports/today/a", "../outside.csv"):
        assert not (project / name).exists()
    assert files_in(project / "cache") == {"sent.csv": "kept"}
    assert "appending to kept/audit.csv" in lab.told["Append"]


def test_a_class_that_changed_another_file_is_held(lab, project):
    lab.write(CHANGES, TOP)
    lab.check_seen()
    assert project.read("kept/audit.csv") == "keptx"
    assert "its class was seen removing kept/old.txt" in lab.told["Remove"]


def test_a_rerun_has_the_effect_that_was_stopped(lab, project):
    lab.write({"Append": CHANGES["Append"]}, acts=False)
    lab.check_stopped()
    assert lab.cli("rerun", "Append").status == 0
    assert project.read("kept/audit.csv") == "keptx"


def test_a_class_that_declares_auto_is_not_guarded(lab, project):
    lab.write({"Append": CHANGES["Append"]}, settings='[Append]\nrebuild_policy = "auto"')
    lab.check_harmless()
    assert project.read("kept/audit.csv") == "keptxx"


HARMLESS = {
    "Plain": 'os.makedirs("data", exist_ok=True); Path(self.output().path).write_text(str(VERSION))',
    "Absolute": "Path(self.output().path).resolve().write_text(str(VERSION))",
    "TmpThenRename": 'p = self.output().path; Path(p + ".tmp").write_text("x"); os.replace(p + ".tmp", p)',
    "AnyNameThenRename": 'Path("staged.txt").write_text("x"); shutil.move("staged.txt", self.output().path)',
    "Scratch": 'Path("data/work.csv").write_text("x"); os.remove("data/work.csv")',
    "ScratchFolder": 'os.makedirs("kept/w/x"); Path("kept/w/x/a").write_text("x"); shutil.rmtree("kept/w")',
    "Temporary": """
        with tempfile.TemporaryDirectory() as folder, tempfile.NamedTemporaryFile("w", dir="kept") as file:
            Path(folder, "a").write_text("x")
            Path(file.name).write_text("x")
        tempfile.TemporaryFile().close()
    """,
    "TemporaryOntoOutput": """
        with tempfile.NamedTemporaryFile("w", dir="kept", prefix="stage", delete=False) as file:
            file.write("x")
        os.replace(file.name, self.output().path)
    """,
    "TemporaryPath": """
        with self.output().temporary_path() as path:
            Path(path).write_text("x")
            Path(path).with_suffix(".index").write_text("x")
    """,
    "Directory": """
        def output(self):
            return tw.LocalTarget("data/deep/folder")
        def act(self):
            os.makedirs("data/deep/folder/a")
            Path("data/deep/folder/a/b").write_text(str(VERSION))
    """,
    "SideOutput": """
        def side_outputs(self):
            return tw.LocalTarget("kept/rejects.csv")
        def act(self):
            Path("kept/rejects.csv").write_text("x")
    """,
    "Logs": 'open("kept/job.log", "a").write("x"); LOG.warning("x"); print("x", file=open(os.devnull, "w"))',
    "Cache": 'os.makedirs(".cache", exist_ok=True); Path(".cache/rates").write_text("x")',
    "ChunksInCache": 'open("cache/sent.csv", "w").close(); open("cache/sent.csv", "a").write("x")',
    "AfreshInCache": 'Path("cache/rows.csv").unlink(missing_ok=True); open("cache/rows.csv", "a").write("x")',
    "Shelf": 'import dbm.dumb; db = dbm.dumb.open("cache/shelf"); db[str(VERSION)] = "x"; db.close()',
    "Reads": 'Path("kept/audit.csv").read_text(); Path("kept/absent").unlink(missing_ok=True)',
    "AsksTheMachine": 'import ctypes.util, platform, uuid; platform.processor(); ctypes.util.find_library("c")',
}


def test_what_is_no_side_effect_does_not_hold_a_task(lab):
    top = """
        import logging, shutil, tempfile
        from pathlib import Path
        LOG = logging.getLogger("job")
        LOG.addHandler(logging.FileHandler("kept/messages.txt"))
    """
    lab.write(HARMLESS, top)
    lab.check_harmless()


def test_scratch_that_a_failed_attempt_left_holds_nothing(lab, project):
    body = 'open("staged.txt", "w").write("x"); assert not trial("fail"); os.replace("staged.txt", self.output().path)'
    lab.write({"Staged": body})
    project.arm("fail")
    lab.expect("failed")
    project.disarm("fail")
    lab.check_harmless()


def test_a_requirement_s_output_is_never_disposable(lab, project):
    top = 'Source.output = lambda self: tw.LocalTarget("tmp/access.log")'
    lab.write({"Consume": "os.remove(self.input().path)"}, top, acts=False)
    lab.check_stopped()
    assert project.read("tmp/access.log") == "source"


def test_a_batch_may_write_the_outputs_of_its_members(lab, project):
    project.pipeline("""
        VERSION = 1
        class Source(tw.Task):
            def output(self):
                return tw.LocalTarget("source")
            def run(self):
                self.output().write_json(1)
        class Part(tw.Task):
            n = tw.Parameter(batch_method=",".join)
            def requires(self):
                return Source()
            def output(self):
                return tw.LocalTarget(f"kept/part-{self.n}")
            def run(self):
                for n in self.n.split(","):
                    Part(n).output().write_json(VERSION)
        class All(tw.WrapperTask):
            def requires(self):
                return [Part("1"), Part("2")]
    """)
    assert lab.cli("run", "All").status == 0
    lab.edit()
    assert lab.cli("run", "All").status == 0
    assert project.read("kept/part-2").strip() == "20"


def test_a_task_that_is_first_to_look_for_the_temporary_folder(lab):
    lab.write({"Looks": "import tempfile\ntempfile.tempdir = None\ntempfile.TemporaryFile().close()"})
    lab.check_harmless()
