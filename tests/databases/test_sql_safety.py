"""Rows are data too: what the commands do to a partition that holds something worth keeping."""

import pytest
from support.sql import TUESDAY, load, loader, only

import tidewheel as tw

pytestmark = pytest.mark.xdist_group("sql")

PIPELINE = """
import os

class Export(tw.ExternalTask):
    def output(self):
        return tw.LocalTarget("export.csv")

class Load(tw.CopyToTable, tw.TaskDay):
    url = property(lambda self: os.environ["STORE_URL"])
    table, partition = "prices", "day"
    columns = [("day", "DATE"), ("item", "TEXT")]

    def requires(self):
        return Export()

    def run(self):
        ran(self)
        if trial("dawdle"):
            gate("begun")
        super().run()
"""
DAY = ("Load", "--date", "2026-11-03")
BY_HAND = "INSERT INTO prices VALUES ('2026-11-03', 'mine')"


class Shop:
    def __init__(self, project, db):
        self.project, self.db = project, db
        project.env.update(STORE_URL=db.url, TIDEWHEEL_NOW="2026-12-01T00:00Z")
        project.pipeline(PIPELINE)
        self.export("jam", "tea")

    def export(self, *items):
        self.project.write("export.csv", "\n".join(["item", *items, ""]))

    def cli(self, command, *options, status=0):
        outcome = self.project.cli(command, *DAY, *options)
        assert outcome.status == status, outcome.text
        return outcome

    def items(self):
        return [line.split()[1] for line in self.db.lines()]

    def versions(self):
        return sum(name.startswith("tw_trash") for name in self.db.tables())


@pytest.fixture
def shop(project, db):
    return Shop(project, db)


def test_replaced_rows_come_back_until_they_expire(shop, project):
    shop.cli("run")
    shop.cli("rerun")
    assert shop.versions() == 0
    shop.export("oil")
    shop.cli("run")
    assert (shop.items(), shop.versions()) == (["oil"], 1)
    shop.cli("restore")
    assert (shop.cli("run").ran, shop.items()) == ([], ["jam", "tea"])
    shop.cli("clean", "--yes")
    assert (shop.items(), shop.versions()) == ([], 2)
    project.env["TIDEWHEEL_NOW"] = "2027-12-01T00:00Z"
    assert (project.cli("gc").status, shop.versions()) == (0, 0)


@only("postgres")
def test_an_empty_file_is_an_error_whose_advice_works(shop, project):
    shop.cli("run")
    project.write("export.csv", "")
    assert "export.csv is empty" in shop.cli("run", status=1).text
    assert (shop.items(), shop.versions()) == (["jam", "tea"], 0)
    shop.cli("clean", "--yes")
    assert (shop.cli("run").ran, shop.items()) == (["Load"], [])


@only("mariadb")
def test_a_row_added_by_hand_holds_the_load_and_never_expires(shop, project, db):
    shop.cli("run")
    db.run(BY_HAND)
    held = shop.cli("run", status=3)
    assert (held.ran, "1 row" in held.text, shop.items()) == ([], True, ["jam", "mine", "tea"])
    assert "tidewheel restore" in shop.cli("rerun", "--quiet").text
    assert shop.items() == ["jam", "tea"]
    project.env["TIDEWHEEL_NOW"] = "2027-12-01T00:00Z"
    project.cli("gc")
    shop.cli("restore")
    assert shop.items() == ["jam", "mine", "tea"]


@only("sqlite")
def test_a_row_updated_by_hand_holds_the_next_load(shop, db):
    shop.cli("run")
    db.run("UPDATE prices SET item = 'mine' WHERE item = 'jam'")
    shop.export("oil")
    assert (shop.cli("run", status=3).ran, shop.items()) == ([], ["mine", "tea"])


@only("sqlite")
@pytest.mark.parametrize("command", [["rerun"], ["clean", "--yes"]])
def test_a_row_updated_by_hand_never_expires(shop, project, db, command):
    shop.cli("run")
    db.run("UPDATE prices SET item = 'mine' WHERE item = 'jam'")
    shop.cli(*command)
    project.env["TIDEWHEEL_NOW"] = "2027-12-01T00:00Z"
    project.cli("gc")
    shop.cli("restore")
    assert shop.items() == ["mine", "tea"]


@only("sqlite")
def test_rows_that_were_there_first_hold_the_first_load(shop, db):
    db.run("CREATE TABLE prices (day DATE, item TEXT)")
    db.run(BY_HAND)
    assert shop.cli("run", status=3).ran == []
    shop.cli("rerun")
    assert shop.items() == ["jam", "tea"]
    shop.cli("restore")
    assert shop.items() == ["mine"]


@only("sqlite")
def test_a_row_added_while_the_task_runs_stays(shop, project, db):
    shop.cli("run")
    project.arm("dawdle")
    process = project.start("rerun", *DAY)
    project.wait_at("begun")
    db.run(BY_HAND)
    project.open_gate("begun")
    assert "written while the task ran" in project.finish(process).text
    assert shop.items() == ["jam", "mine", "tea"]


@only("sqlite")
def test_a_restore_into_a_changed_table_says_what_to_mend(shop, db):
    shop.cli("run")
    shop.cli("clean", "--yes")
    db.run("ALTER TABLE prices RENAME item TO name")
    assert "lost its column 'item'" in shop.cli("restore", status=1).text
    db.run("ALTER TABLE prices RENAME name TO item")
    shop.cli("restore")
    assert shop.items() == ["jam", "tea"]


@only("postgres")
def test_a_role_that_can_keep_nothing_is_held_until_it_says_so(shop, project, db):
    shop.cli("run")
    db.run("REVOKE CREATE ON SCHEMA public FROM pg_database_owner, PUBLIC")
    shop.export("oil")
    assert "keep_old_rows = False" in shop.cli("run", status=3).text
    assert (shop.cli("rerun", status=1).ran, shop.items()) == ([], ["jam", "tea"])
    project.edit("pipeline.py", "    table, partition", "    keep_old_rows = False\n    table, partition")
    assert (shop.cli("run").ran, shop.items()) == (["Load"], ["oil"])


@only("sqlite")
def test_a_load_from_another_checkout_is_noticed(shop, project):
    shop.cli("run")
    project.write("other/export.csv", "item\njam\ntea\n")
    for name in ("pipeline.py", "probe.py", "tidewheel.toml"):
        project.write(f"other/{name}", project.read(name))
    assert project.cli("rerun", *DAY, cwd=project / "other").status == 0
    assert shop.cli("run").ran == []
    project.write("other/export.csv", "item\noil\nrye\n")
    assert project.cli("run", *DAY, cwd=project / "other").status == 0
    assert shop.items() == ["oil", "rye"]
    assert (shop.cli("run").ran, shop.items(), shop.versions()) == (["Load"], ["jam", "tea"], 2)


def test_a_fingerprint_tells_loads_apart_on_a_stopped_clock(db, monkeypatch):
    monkeypatch.setenv("TIDEWHEEL_NOW", "2026-12-01T00:00Z")
    task = loader(db)(TUESDAY)
    marks = [load(task, [{"item": item}]).output().fingerprint() for item in ("jam", "jam", "tea")]
    assert marks[0] == marks[1] != marks[2]
    db.run("UPDATE table_updates SET inserted = '2026-12-02 00:00:00'")  # as a load by Luigi would
    assert task.output().fingerprint() not in marks

    marker, marks = tw.SQLTarget(db.url, "totals", "own"), set()
    for _ in range(2):
        marker.touch()
        marks.add(marker.fingerprint())
        with marker.transaction():
            pass
        marks.add(marker.fingerprint())
    assert len(marks) == 4


def test_markers_without_a_stamp_have_the_fingerprints_that_old_ledgers_hold(db):
    partition = load(loader(db)(TUESDAY), [{"item": "jam"}]).output()
    db.run("DROP TABLE tw_loads")
    db.run("INSERT INTO table_updates (update_id, target_table) VALUES ('own', 'totals')")
    marker = tw.SQLTarget(db.url, "totals", "own")
    assert tw.SQLTarget.fingerprint_many([partition, marker]) == ["!1 rows", "!"]
    with marker.connect() as connection:
        marker.touch(connection)
        connection.commit()
    assert (partition.fingerprint(), marker.fingerprint() == "!") == ("!1 rows", False)


@only("sqlite")
def test_an_empty_csv_among_others_takes_no_rows_away(shop, project):
    project.edit(
        "pipeline.py", 'tw.LocalTarget("export.csv")', '[*map(tw.LocalTarget, ["export.csv", "b.csv"])]'
    )
    project.write("b.csv", "item\noil\n")
    shop.cli("run")
    project.write("export.csv", "")
    assert "export.csv is empty" in shop.cli("run", status=1).text
    assert shop.items() == ["jam", "oil", "tea"]


SHOPS = """
class Load(tw.CopyToTable, tw.TaskDay):
    shop = tw.Parameter()
    url, table = "sqlite:///warehouse/shop.db", "prices"
    columns = [("day", "DATE"), ("item", "TEXT")]
    partition = property(lambda self: PARTITION)

    def rows(self):
        return [(self.date_str, self.shop)]
"""


@only("sqlite")
@pytest.mark.parametrize(
    ("partition", "second", "is_held"),
    [
        ("{'day': self.date_str}", "2026-11-03 south", True),
        ("{'item': self.shop}", "2026-11-04 north", True),
        ("{'item': self.shop}); replaces_earlier = (True", "2026-11-04 north", False),
        ("{}", "2026-11-04 north", False),
        ("{}", "2026-11-02 north", True),
        ("{}", "2026-11-04 south", True),
    ],
)
def test_a_task_does_not_replace_the_rows_of_another(project, db, partition, second, is_held):
    project.env["TIDEWHEEL_NOW"] = "2026-12-01T00:00Z"
    project.pipeline(SHOPS.replace("PARTITION", partition))
    assert project.cli("run", *DAY, "--shop", "north").status == 0
    day, shop = second.split()
    outcome = project.cli("run", "Load", "--date", day, "--shop", shop)
    if is_held:
        assert "which has the same partition" in outcome.text
        assert db.lines() == ["2026-11-03 north"]
        assert project.cli("rerun", "Load", "--date", day, "--shop", shop).status == 0
    assert db.lines() == [second]


@only("sqlite")
def test_a_renamed_class_goes_on_replacing_its_table(project, db):
    project.env["TIDEWHEEL_NOW"] = "2026-12-01T00:00Z"
    project.pipeline(source := SHOPS.replace("PARTITION", "{}"))
    assert project.cli("run", *DAY, "--shop", "north").status == 0
    project.pipeline(source.replace("class Load", "class Fill") + '\n    previous_names = ["Load"]\n')
    assert project.cli("run", "Fill", "--date", "2026-11-04", "--shop", "north").status == 0
    assert db.lines() == ["2026-11-04 north"]
