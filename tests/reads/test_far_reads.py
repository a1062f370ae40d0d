"""Files outside the project, files that are only measured, and paths that come from data."""

import os
import shutil

import pytest
from support.project import Project


@pytest.fixture
def project(tmp_path, monkeypatch):
    (tmp_path / "shop/app").mkdir(parents=True)
    monkeypatch.chdir(tmp_path / "shop/app")
    return Project(tmp_path / "shop/app")


def tasks(**bodies):
    return "".join(
        f"class {name}(Built):\n    rebuild_policy = 'auto'\n    def text(self):\n        return {body}\n"
        for name, body in bodies.items()
    )


def test_what_a_task_reads_outside_the_project_holds_it(pipeline, tmp_path_factory):
    etc = tmp_path_factory.mktemp("etc")
    bodies = {
        "Pandas": f"pd.read_csv('{etc}/rates.csv')",
        "Polars": f"pl.scan_csv('{etc}/rates.csv').collect()",
        "Duck": f"duckdb.sql(\"FROM '{etc}/rates.csv'\").fetchall()",
        "Program": f"subprocess.check_output(['cat', '{etc}/rates.csv'])",
        "Settings": f"Path('{etc}/shop.yaml').read_text()",
        "Near": "json.load(open('../shared/map.json'))",
        "AtImport": "MAP",
        "Listed": "os.listdir('../shared/in')",
        "Optional": "os.path.exists('../shared/local.json')",
    }
    quiet = {
        "Machine": "len(open('/proc/self/stat').read() + open('../.ssh/id').read())",
        "Library": "mimetypes.knownfiles.append(os.path.abspath('../mime.types')) or mimetypes.guess_type('a.b')",
    }
    names = [
        f"{etc}/rates.csv",
        f"{etc}/shop.yaml",
        "../shared/map.json",
        "../shared/in/a",
        "../.ssh/id",
        "../mime.types",
    ]
    top = (
        "import duckdb, mimetypes, pandas as pd, polars as pl\nMAP = Path('../shared/map.json').read_text()\n"
    )
    pipeline.build(top + tasks(**bodies, **quiet), files=dict.fromkeys(names, "1\n"))
    for name in (*names, "../shared/in/b", "../shared/local.json"):
        pipeline.write(name, "22\n")
    assert pipeline.run() == dict.fromkeys(bodies, "held")


def test_neighbours_move_with_the_project_and_can_be_declared(pipeline, tmp_path, monkeypatch):
    body = "open('../shared/map.json').read(), os.listdir('../shared')"
    pipeline.build(tasks(Near=body), files={"../shared/map.json": "1"})
    shutil.move(tmp_path / "shop", tmp_path / "moved")
    pipeline.project.root = tmp_path / "moved/app"
    monkeypatch.chdir(pipeline.project.root)
    assert pipeline.run() == {}
    pipeline.write("../shared/map.json", "22")
    assert 'also_reads = ["../shared/map.json"]' in pipeline.command("run", "All").text
    pipeline.edit(
        "pipeline.py", "    rebuild_policy", '    also_reads = ["../shared/map.json"]\n    rebuild_policy'
    )
    assert pipeline.run() == {"Near": "ran"}
    assert pipeline.run() == {}


def test_a_temporary_file_that_the_system_clears_holds_nothing(pipeline, tmp_path_factory):
    folder = tmp_path_factory.mktemp("scratch")
    pipeline.build(tasks(Reader=f"open('{folder}/a.csv').read()"), files={f"{folder}/a.csv": "1"})
    shutil.rmtree(folder)
    assert pipeline.run() == {}


def test_a_file_that_is_only_asked_for_its_size_or_time(pipeline):
    sizes = {
        "Size": "os.path.getsize('in/a.csv')",
        "Stat": "Path('in/a.csv').stat().st_size",
        "Entries": "[entry.stat().st_size for entry in os.scandir('in')]",
        "AtImport": "SIZE",
        "AlsoRead": "os.path.getmtime('in/a.csv') and open('in/a.csv').read()",
    }
    times = {"Time": "os.stat('in/a.csv').st_mtime", "Newest": "max(glob.glob('in/*'), key=os.path.getmtime)"}
    quiet = {"Exists": "Path('in/a.csv').exists(), os.path.getsize(self.input().path)"}
    top = "SIZE = os.stat('in/a.csv').st_size\n"
    pipeline.build(top + tasks(**sizes, **times, **quiet), files={"in/a.csv": "1"})
    os.utime("in/a.csv", (1, 1))
    assert pipeline.run() == dict.fromkeys(times, "held")
    pipeline.write("in/a.csv", "22")
    assert pipeline.run() == dict.fromkeys(sizes | times, "held")
    assert pipeline.command("accept", "All").status == 0
    assert pipeline.run() == {}


def test_paths_that_an_unwatched_reader_takes_from_data(pipeline):
    query = "SET VARIABLE f = (FROM read_csv('list.txt', header=false)); FROM read_csv(getvariable('f'))"
    bodies = {
        "Program": "subprocess.check_output('xargs cat < list.txt', shell=True)",
        "Compiled": "[pyarrow.OSFile(row.strip()).read() for row in ROWS()]",
        "Duck": f"duckdb.sql({query!r}).fetchall()",
    }
    files = {"list.txt": "drop/q7.csv\n", "drop/q7.csv": "1\n"}
    pipeline.build(
        "import duckdb, pyarrow\nROWS = lambda: list(open('list.txt'))\n"
        + tasks(**bodies, Names="open('list.txt').read()"),
        files=files,
    )
    pipeline.write("drop/q7.csv", "22\n")
    assert pipeline.run() == dict.fromkeys(bodies, "held")


def test_a_query_in_the_project_s_own_installed_package(project, tmp_path):
    source = """
    import os
    from importlib.resources import files
    import tidewheel as tw

    EARLY = (files("shop") / "early.sql").read_text()

    class Report(tw.Task):
        rebuild_policy = "auto"

        def output(self):
            return tw.LocalTarget("report.json")

        def run(self):
            self.output().write_json(EARLY + (files("shop") / "late.sql").read_text())
    """

    def deploy(release, early, late):
        place = tmp_path / release / "site-packages"
        for name, text in {
            "__init__.py": "",
            "tasks.py": source,
            "early.sql": early,
            "late.sql": late,
        }.items():
            project.write(place / "shop" / name, text)
        project.env["PYTHONPATH"] = str(place)
        return project.cli("run", "Report", "--module", "shop.tasks", "--json").states["Report"]

    releases = [("1", "a", "b"), ("2", "a", "b"), ("3", "c", "b"), ("4", "c", "d")]
    assert [deploy(*release) for release in releases] == ["ran", "fresh", "ran", "ran"]
