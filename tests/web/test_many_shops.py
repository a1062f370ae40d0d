"""One project and server for all of these. Each test has classes, or days, of its own."""

import html
import re

import pytest
from support.project import QuickProject
from support.web import NOW, Site, cells_of, links_of, text_of

TASKS = """
import tidewheel as tw
from probe import ran, trial

SHOPS = ["São Paulo", "O'Hare & Sons", *(f"shop{n:02}" for n in range(33))]

class Writing(tw.TaskDay):
    def run(self):
        ran(self)
        self.output().write_json([self.task_id, trial(self.task_family)])

class RawPage(Writing):
    shop = tw.Parameter()
    snapshot = True

@tw.requires(RawPage)
class Parse(Writing):
    def run(self):
        if trial("bad") and self.shop.startswith("shop0"):
            raise KeyError("price") if self.shop == "shop09" else OSError(f"no answer from {self.shop}")
        super().run()

class Merge(Writing):
    def requires(self): return [Parse(self.date_value, shop=shop) for shop in SHOPS]

class Rates(tw.ExternalTask):
    day = tw.DateParameter()
    def output(self): return tw.LocalTarget(f"rates-{self.day}.csv")

class Convert(Writing):
    def requires(self): return Rates(self.date_value.date())

@tw.requires(Convert)
class Publish(Writing): pass

class Feed(Writing): pass

@tw.requires(Feed)
class Orders(Writing): pass

@tw.requires(Orders)
class Load(Writing):
    rebuild_policy = "ask"

@tw.requires(Orders, Load)
class Total(Writing): pass

@tw.requires(Total)
class Mail(Writing): pass
"""


@pytest.fixture(scope="module")
def shared(tmp_path_factory, commands):
    for module in ("starlette", "uvicorn", "jinja2", "fast_sugiyama"):
        pytest.importorskip(module)
    project = QuickProject(tmp_path_factory.mktemp("shops"), commands)
    project.write("shop.py", TASKS)
    project.write("tidewheel.toml", 'module = "shop"\ntimezone = "UTC"')
    for day in (5, 7, 8):
        if day > 5:
            project.arm("bad")
        project.at(f"2026-11-0{day}T06:00Z").cli("run", "Merge", "--date", "today")
    project.disarm("bad")
    yield project.at(NOW)
    project.stop_all()


@pytest.fixture(scope="module")
def site(shared):
    site = Site(shared)
    yield site
    site.stop()


def button(page, text):
    return html.unescape(re.search(rf'href="([^"]*)">{text}</a>', page.text)[1])


def rows(page):
    return [html.unescape(label) for label in re.findall(r'role="group" aria-label="([^"]*)"', page.text)]


def test_rows_in_one_trouble_are_one_line_whose_plan_covers_just_those_tasks(shared, site):
    page = site.get("/?q=parse&state=failed")
    assert (
        "Parse shop00 and 8 more, 2026-11-07 to 2026-11-08 OSError: no answer from shop00 +17 more"
        in text_of(page)
    )
    assert "Parse shop09, 2026-11-07 to 2026-11-08 KeyError" in text_of(page)
    plan = button(page, "Backfill all…")
    assert "2 tasks will run" in site.read(f"{plan.replace('q=parse', 'q=shop03')}")
    assert "9 tasks will run" in site.read(plan.replace("to=2026-11-08", "to=2026-11-07"))
    assert "18 ran" in text_of(site.carry_out(plan))
    assert rows(site.get("/?q=parse&state=failed")) == ["Parse(shop=shop09)"]
    assert "No task of Parse fits" in site.read(plan, 400)
    assert "Clean covers whole rows" in site.read(plan.replace("backfill", "clean"), 400)


def test_a_plan_is_widened_to_every_row(shared, site):
    plan = button(site.get("/plan/rerun/Parse?p.shop=shop20&p.date_value=2026-11-05"), "For every row…")
    shared.take_ran()
    site.carry_out(plan)
    assert shared.take_ran() == ["Parse"] * 35


def test_the_search_takes_what_people_type_or_paste_and_every_row_can_be_reached(site):
    for typed in ("raw_page sao paulo", "rawpage SHOP=sao paulo", "RawPage(shop=São Paulo)"):
        assert rows(site.get("/", params={"q": typed})) == ["RawPage(shop=São Paulo)"], typed
    for typed in ("Parse(date_value=2026-11-05, shop=O'Hare & Sons)", "2026-11-05 parse hare"):
        assert cells_of(site.get("/", params={"q": typed})) == {"Parse 2026-11-05": "done"}, typed
    assert "Did you mean Parse?" in site.read("/?q=prase")
    page = site.get("/?q=rawpage&days=3")
    assert (len(rows(page)), len(rows(site.get(button(page, "Show all rows"))))) == (30, 35)
    task = site.get("/tasks/RawPage?p.shop=shop32&p.date_value=2026-11-05")
    assert rows(site.get(button(task, "On the calendar"))) == ["RawPage(shop=shop32)"]


def test_a_dependant_that_never_ran_is_found_for_each_of_many_shops(site):
    for shop in ("São Paulo", "shop00", "shop15", "shop32"):
        text = site.read(f"/tasks/RawPage?p.shop={shop}&p.date_value=2026-11-06")
        assert f"Needed by Parse 2026-11-06, shop={shop} gap" in text


def test_what_came_before_the_first_result_is_listed_last(site):
    text = site.read("/?q=rawpage&state=gap")
    assert re.search(
        r"2026-11-06 to 2026-11-09 it is a snapshot.* to 2026-11-04 before its first result", text
    )


def test_a_wait_and_a_gap_lead_to_the_task_that_they_come_down_to(shared, site):
    shared.cli("run", "Publish", "--date", "2026-11-09")
    cause = "it comes down to Rates(day=2026-11-09): rates-2026-11-09.csv is missing"
    assert cause in site.read("/?q=publish 2026-11-09")
    task = site.get("/tasks/Publish?p.date_value=2026-11-09")
    assert cause in text_of(task)
    plan = button(site.get(button(task, "Open the cause")), "Accept…")
    assert "nothing waits for it any more" in site.read(plan)
    assert "1 retired" in text_of(site.carry_out(plan))
    assert "it comes down to RawPage(" in site.read("/tasks/Merge?p.date_value=2026-11-06")


def test_runs_are_found_by_their_errors_and_by_what_they_left_undone(site):
    for typed, count in (("keyerror", 2), ("shop=shop09 price", 2), ("blocked merge", 2), ("counts", 0)):
        assert len(links_of(site.get("/runs", params={"q": typed}), "/runs/")) == count, typed
    assert not links_of(site.get("/runs?q=shop09+OSError"), "/runs/")  # those are two tasks


def test_a_plan_foresees_how_far_a_hold_spreads(shared, site):
    shared.cli("run", "Total", "--date", "2026-11-05")
    plan = "/plan/rerun/Orders?p.date_value=2026-11-05"
    assert "1 task will run. 2 may be held." in (text := site.read(plan))
    assert "Total 2026-11-05 it is held if Load(date_value=2026-11-05) is" in text

    shared.write("data/2026-11-05/feed.json", "[]")
    shared.arm("Orders")
    plan = "/plan/backfill/Mail?p.date_value=2026-11-05"
    assert "1 task will run. 1 will run unless held, 2 may be held." in site.read(plan)
    assert re.search(r"1 ran.* 3 held", text_of(site.carry_out(plan)))
    page = site.get("/?q=total&state=held")
    assert "Rerun…" not in page.text and button(page, "Open the cause").startswith("/tasks/Load?")


def test_a_cleaned_snapshot_is_not_offered_for_fetching_and_the_way_that_is_offered_works(shared, site):
    shared.cli("clean", "RawPage", "--shop", "shop30", "--older-than", "2026-11-06", "--yes")
    plan = "/plan/rerun/Parse?p.shop=shop30&p.date_value=2026-11-05"
    page = site.get(plan)
    assert "cannot be made again" in text_of(page) and "first make what is missing" not in page.text
    raw = site.get(links_of(page, "/tasks/RawPage")[0])
    assert "Rerun…" not in raw.text
    site.carry_out(button(raw, "Restore…"))
    assert "1 ran" in text_of(site.carry_out(plan))


def test_the_calendar_says_when_no_scheduler_starts_the_jobs(project, serve):
    project.pipeline(
        TASKS, '[schedule]\norders = { run = "Orders --last 1", cron = "0 5 * * *" }\ngc = false'
    )
    site = serve()
    assert "No scheduler has run this project's jobs yet" in site.read("/?q=orders")
    project.env["TIDEWHEEL_NOW"] = "2026-11-08T06:00Z"
    project.cli("schedule", "--once")
    assert "No scheduler has started orders, due since Mon 09 Nov, 05:00" in site.read("/?q=orders")
    project.env["TIDEWHEEL_NOW"] = NOW
    project.cli("schedule", "--once")
    assert "No scheduler" not in site.read("/?q=orders")


def test_one_broken_helper_is_named_once(project, serve):
    project.write("tidewheel.toml", 'module = "shop"')
    project.write("shop/__init__.py", "")
    project.write("shop/util.py", "RATE = rates")
    for name in ("crawl", "load"):
        project.write(f"shop/{name}.py", "from . import util")
    assert serve().read("/").count("'rates' is not defined") == 1
