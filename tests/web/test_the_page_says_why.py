"""One project, server and browser for all of these. Each test has classes of its own."""

# ruff: noqa: F811
import json
import os
import re
import shlex
import signal
import sqlite3
from contextlib import closing

import pytest
from support.browser import browser, cell, expect, page  # noqa: F401
from support.project import QuickProject
from support.web import NOW, Site

pytestmark = pytest.mark.xdist_group("browser")
TASKS = """
import sqlite3, time
import tidewheel as tw
from probe import gate, ran, trial

class Writing:
    def run(self):
        self.output().write_json([self.task_id, trial(self.task_family)])

class Chosen(Writing, tw.TaskDay): pass

class Raw(Writing, tw.TaskDay): pass

@tw.requires(Raw)
class Parsed(Writing, tw.TaskDay): pass

class Feed(tw.ExternalTask):
    def output(self): return tw.LocalTarget("feed.csv")

class Fed(Writing, tw.TaskDay):
    def requires(self): return Feed()

class Lost(Writing, tw.TaskDay):
    def requires(self): raise KeyError("den")

@tw.requires(Lost)
class Behind(Writing, tw.TaskDay): pass

class Day(Writing, tw.TaskDay): pass

class Mail(Writing, tw.TaskWeek):
    may_have_side_effects = True
    def requires(self): return [Day(day) for day in self.days_in_week]

@tw.requires(Mail)
class Filed(Writing, tw.TaskWeek): pass

class Price(Writing, tw.TaskDay):
    snapshot = True

class Orders(Writing, tw.TaskDay):
    settles_after = "3d"
    due = "2h"

class Slow(Writing, tw.TaskDay):
    def run(self):
        for n in range(3000):
            print(f"\\r{n} of 2999", end="")
        print("\\nattempt", "two" if trial("slow") else "one", flush=True)
        if trial("slow"):
            gate("slow")
        super().run()

class Piece(Writing, tw.TaskHour):
    def run(self):
        if self.period.text == "2026-09-01T03:00":
            time.sleep(1.5)
        if self.period.text == "2026-09-23T23:00":
            gate("piece")
        super().run()

class StockLevelsOfEveryWarehouseByDay(Writing, tw.TaskDay):
    shop = tw.Parameter()

class Listing(tw.TaskDay):
    diff_key = "sku"

    def output(self): return tw.LocalTarget(f"listing-{self.date_str}.json")

    def run(self):
        rows = [{"sku": "a", "price": 3}]
        if trial("dearer"):
            rows = [{"sku": "a", "price": 4}, {"sku": "<img src=x> https://me:hunter2@shop.test/", "price": 1}]
        self.output().write_json([] if trial("empty") else rows)

    @tw.verify
    def has_rows(self):
        assert self.output().read_json(), "no rows"

@tw.requires(Day)
class Posted(Writing, tw.TaskDay):
    def run(self):
        if trial("posting"):
            with sqlite3.connect("elsewhere.db") as database:
                database.execute("INSERT INTO posts VALUES (1)")
        super().run()

class Total(Writing, tw.TaskDay):
    def requires(self):
        return Total(self.period.previous()) if self.date_str > "2026-11-01" else []
"""
STOCK = "StockLevelsOfEveryWarehouseByDay"
SHOPS = ["north", "New York", *(f"shop{n}" for n in range(33))]


@pytest.fixture(scope="module")
def shared(tmp_path_factory, commands):
    project = QuickProject(tmp_path_factory.mktemp("shared"), commands).at(NOW)
    project.write("shop/__init__.py", "")
    project.write("shop/main.py", TASKS)
    project.write("tidewheel.toml", """
        module = "shop"
        timezone = "UTC"
        [schedule]
        nightly = { run = "Orders --last 1", cron = "30 2 * * *" }
    """)  # fmt: skip
    yield project
    project.stop_all()


@pytest.fixture(scope="module")
def url(shared):
    site = Site(shared)
    yield site.url
    site.stop()


@pytest.fixture(scope="module")
def shops(shared):
    """All have their last two days, but for the one that ran first."""
    shared.cli("run", STOCK, "--shop", "north", "--date", "2026-11-08")
    parts = [["--and", "--shop", name, "--last", "2"] for name in SHOPS[1:]]
    assert shared.cli("run", STOCK, *[word for part in parts for word in part][1:]).status == 0


def days(first, last):
    return "--from", f"2026-11-{first:02}", "--to", f"2026-11-{last:02}"


def task(name, day):
    return f"/tasks/{name}?p.date_value=2026-11-{day:02}"


def link(page, name):
    return page.get_by_role("link", name=name, exact=True)


def carry_out(page):
    page.locator("#confirm").click()
    expect(page).to_have_url(re.compile("/runs/"))
    expect(page.locator(".verdict h2")).not_to_have_text("running")


def test_the_button_acts_only_on_the_range_that_is_shown_and_the_view_is_kept(shared, url, page):
    calendar = f"{url}/?q=chosen&days=7"
    page.goto(calendar)
    page.get_by_role("link", name="a range of Chosen").click()
    page.get_by_label("From").fill("2026-11-07")
    link(page, "Clean").click()
    link(page, "Accept").click()
    expect(page.get_by_label("From")).to_have_value("2026-11-07")
    page.get_by_label("From").fill("2026-11-09")
    page.get_by_role("button", name="Update the plan").click()
    expect(page.locator(".plan h2")).to_contain_text("retire 1 ")
    page.go_back()
    expect(page.locator(".plan h2")).to_contain_text("retire 3 ")
    expect(page.get_by_label("From")).to_have_value("2026-11-07")

    page.get_by_label("From").evaluate("field => field.value = '2026-11-09'")  # as if restored, with no event
    page.locator("#confirm").click()
    expect(page.get_by_text("Update the plan first")).to_be_visible()
    expect(link(page, "Cancel")).to_have_attribute("href", calendar)
    page.get_by_role("button", name="Update the plan").click()
    expect(page.locator(".plan h2")).to_contain_text("retire 1 ")
    carry_out(page)
    expect(page.locator(".tally")).to_contain_text("1 retired")
    link(page, "Back to the calendar").click()
    expect(page).to_have_url(calendar)
    expect(page.locator(".cell.retired")).to_have_count(1)


def test_noted_tasks_say_why_and_days_without_their_raw_pages_get_the_way_that_works(shared, url, page):
    shared.cli("run", "Parsed", *days(1, 3))
    shared.cli("clean", "Raw", "--older-than", "2026-11-03", "--yes")
    (shared / "data/2026-11-03/raw.json").unlink()
    run = shared.cli("run", "Parsed", "--date", "2026-11-03", "--json").json["run"]
    page.goto(f"{url}/runs/{run}")
    expect(page.locator("#undone")).to_contain_text('is missing; its rebuild policy is "never"')
    page.locator("#undone").get_by_role("link", name="Raw").click()
    expect(page.locator(".verdict")).to_contain_text('noted, as its rebuild policy is "never"')

    page.goto(f"{url}/plan/rerun/Parsed?from=2026-11-01&to=2026-11-03")
    expect(page.locator(".plan h2")).to_contain_text("Nothing will run")
    expect(page.locator("#confirm")).to_have_count(0)
    page.get_by_role("link", name="first make what is missing").click()
    expect(page.locator(".plan h2")).to_contain_text("6 tasks will run")
    carry_out(page)
    expect(page.locator(".tally")).to_have_text("6 ran")


def test_a_run_names_what_waited_was_blocked_or_failed_in_requires_as_it_was_then(shared, url, page):
    run = shared.cli("run", "Fed", "--last", "20", "--json").json["run"]
    shared.write("feed.csv", "here now")
    page.goto(f"{url}/runs/{run}")
    expect(page.locator("#undone")).to_contain_text("2026-11-09/fed.json is missing; it waits for Feed()")
    link(page, "8 more, on the calendar").click()
    expect(page.locator(".cell.missing")).to_have_count(20)

    run = shared.cli("run", "Behind", "--last", "1", "--json").json["run"]
    page.goto(f"{url}/runs/{run}")
    expect(page.locator("#undone .traceback")).to_contain_text('raise KeyError("den")')
    page.locator("#undone").get_by_role("link", name="Behind").click()
    expect(page.locator(".verdict")).to_contain_text("If a run asks for it: blocked")
    expect(page.locator(".verdict")).to_contain_text("Lost(date_value=2026-11-09) did not succeed")


def test_a_plan_foresees_what_is_held_and_no_list_of_inputs_seems_whole(shared, url, page):
    shared.cli("run", "Filed", "--date", "2026-W45")
    shared.arm("Day")
    page.goto(f"{url}/plan/rerun/Day?from=2026-11-02&to=2026-11-08")
    expect(page.locator(".plan h2")).to_have_text("7 tasks will run. 2 may be held.")
    carry_out(page)
    expect(page.locator(".tally")).to_have_text(re.compile(r"7 ran\s*2 held"))
    page.locator("#undone").get_by_role("link", name="Mail").click()
    expect(page.locator(".verdict")).to_contain_text("changed, and 2 more")
    expect(page.locator(".verdict")).to_contain_text(
        "To keep it as it is: tidewheel accept Mail --date 2026-W45"
    )
    assert "changed, and 2 more" in shared.cli("plan", "Mail", "--date", "2026-W45").text


def test_gaps_provisional_and_late_periods_and_the_schedule_are_shown(shared, url, page):
    for day in (5, 7):
        shared.at(f"2026-11-{day:02}T06:00Z").cli("run", "Price", "--date", "today")
    run = shared.at(NOW).cli("run", "Price", *days(5, 7), "--json").json["run"]
    shared.cli("run", "Orders", *days(5, 8))
    page.goto(f"{url}/?from=2026-11-05")
    for name, look in {
        "Price 2026-11-06": "gap",
        "Orders 2026-11-05": "done",
        "Orders 2026-11-08": "provisional",
    }.items():
        expect(cell(page, name)).to_have_class(f"cell {look}")
        expect(page.locator(f"defs #{look}")).to_have_count(1)
    cell(page, "Orders 2026-11-08").click()
    expect(page.locator(".verdict")).to_contain_text("it is provisional until")
    page.go_back()
    link(page, "1 late").click()
    expect(page.locator("#concerns li")).to_have_count(1)
    page.locator("#concerns").get_by_role("link", name="Orders 2026-11-09").click()
    expect(page.locator(".verdict h2")).to_contain_text("late due 10 Nov, 02:00")

    page.goto(f"{url}/runs/{run}")
    expect(page.locator(".verdict h2")).to_have_text("gap")
    page.locator("#undone").get_by_role("link", name="Price 2026-11-06").click()
    expect(page.locator(".verdict")).to_contain_text("it is a snapshot")
    expect(link(page, "Rerun…")).to_have_count(0)
    page.goto(f"{url}/plan/backfill/Price?from=2026-11-05&to=2026-11-07")
    expect(page.locator(".plan h2")).to_contain_text("Nothing will run. 1 gap.")
    page.goto(f"{url}/runs")
    expect(page.locator("#schedule")).to_contain_text(re.compile(r"nightly.*30 2 \* \* \*\s*due now"))


@pytest.mark.skipif(os.name == "nt", reason="it sends SIGINT")
def test_an_interrupted_attempt_is_the_latest_and_its_progress_bar_is_one_line(shared, url, page):
    shared.cli("run", "Slow", "--last", "1")
    shared.arm("slow")
    rerun = shared.start("rerun", "Slow", "--last", "1")
    shared.wait_at("slow")
    rerun.send_signal(signal.SIGINT)
    shared.finish(rerun)
    page.goto(url + task("Slow", 9))
    expect(page.locator(".padded .facts")).to_contain_text("interrupted")
    assert page.locator(".log").inner_text().splitlines() == ["2999 of 2999", "attempt two"]


def test_a_long_run_has_a_total_while_it_lasts_and_its_slowest_first(shared, url, page):
    run = shared.start("run", "Piece", "--from", "2026-09-01", "--to", "2026-09-23")
    shared.wait_at("piece")
    page.goto(f"{url}/runs?q=piece+2026-09-17")  # only a task that it ran has that day
    page.locator("td.wide a").click()
    expect(page.locator(".verdict")).to_contain_text("of 552 at most")
    shared.open_gate("piece")
    shared.finish(run)
    expect(page.locator("#classes")).to_contain_text("552 Piece")
    expect(page.locator("#slowest")).to_contain_text("2026-09-01T03")
    assert page.locator("#slowest").bounding_box()["y"] < 400
    assert page.locator("html").evaluate("html => html.scrollHeight") < 2000


def test_updates_go_on_around_a_field_and_say_when_a_selection_pauses_them(shared, url, page):
    page.goto(f"{url}/?q=total&days=14")
    page.locator("#search").fill("total typed")
    page.keyboard.press("Enter")
    expect(page).to_have_url(re.compile("typed"))
    page.go_back()
    page.locator("#search").fill("abd")
    page.keyboard.press("ArrowLeft")
    shared.cli("run", "Total", "--date", "2026-11-01")
    expect(cell(page, "Total 2026-11-01")).to_have_class("cell done")
    page.keyboard.type("c")
    expect(page.locator("#search")).to_have_value("abcd")

    page.get_by_role("heading", level=1).select_text()
    expect(page.get_by_text("Updates are paused")).to_be_visible()
    shared.cli("run", "Total", "--date", "2026-11-02")
    page.mouse.click(5, 400)
    expect(page.get_by_text("Updates are paused")).to_be_hidden()
    expect(cell(page, "Total 2026-11-02")).to_have_class("cell done")


def test_any_of_many_shops_is_found_by_a_filter_a_word_or_a_near_value(shared, shops, url, page):
    def rows(query):
        page.goto(f"{url}/?from=2026-11-08&to=2026-11-09&{query}")
        return page.locator(".line[role=group] .values").all_inner_texts()

    assert len(rows("q=stock")) == 30
    expect(link(page, "1 missing")).to_be_visible()
    assert rows("q=stock&state=missing") == ["north"]
    for name in ("shop0", "shop32"):
        assert rows(f"q={name}") == [name]
    for typed in ("shop=New York", "shop='New York' stock", "shop=new york stock", "new york"):
        assert rows(f"q={typed}") == ["New York"]
    for typed in ("North", "nort", "nroth"):
        assert rows(f"q=shop={typed}") == ["north"]
        expect(page.locator(".remark")).to_contain_text("the nearest, shop=north")
    assert rows("q=shop=Oslo") == []
    link(page, "Show it as typed").click()
    expect(page.locator(".line[role=group] .values")).to_have_text("Oslo")

    page.goto(f"{url}/runs?q=shop=shop17")
    (command,) = page.locator("td.wide code").all_inner_texts()
    assert command.endswith("...") and shlex.split(command)[2:4] == ["--shop", "New York"]


def test_a_typed_range_is_kept_when_a_plan_is_widened_to_every_row(shops, url, page):
    page.goto(f"{url}/plan/rerun/{STOCK}?p.shop=shop1&from=2026-11-08&to=2026-11-09")
    page.get_by_label("From").fill("2026-11-09")
    link(page, "For every row…").click()
    expect(page.locator(".plan h2")).to_contain_text("35 tasks will run")
    link(page, "Accept").click()
    expect(page.locator(".plan h2")).to_contain_text("Would accept 34 tasks, and retire 1")


@pytest.mark.parametrize("width", [380, 1280])
def test_a_row_with_a_long_name_shows_its_value(shops, url, page, width):
    page.set_viewport_size({"width": width, "height": 700})
    for length in (7, 91):
        page.goto(f"{url}/?q=shop=New+York&days={length}")
        value, label = page.locator(".line .values"), page.locator(".line[role=group] .label").bounding_box()
        assert value.evaluate("value => value.clientWidth > 0 && value.scrollWidth <= value.clientWidth")
        assert label["x"] <= value.bounding_box()["x"] < label["x"] + label["width"] - 50


def test_on_a_phone_the_graph_opens_at_its_task(url, page):
    page.set_viewport_size({"width": 380, "height": 700})
    page.goto(f"{url}/graph/Total?p.date_value=2026-11-06")
    expect(page.locator(".node.focus")).to_be_in_viewport(ratio=0.99)


def test_the_graph_around_a_task_says_where_there_is_more(url, page):
    page.goto(f"{url}/graph/Total?p.date_value=2026-11-06")
    expect(page.locator(".node")).to_have_count(5)
    expect(page.get_by_role("link", name="1 more after Total")).to_be_visible()
    page.get_by_role("link", name="1 more before Total").click()
    expect(page.locator(".node")).to_have_count(7)
    page.go_back()
    page.get_by_role("link", name="Total, 2026-11-04").click()
    expect(page).to_have_url(url + task("Total", 4))


def test_the_graph_names_the_line_that_is_broken_and_recovers(shared, url, page):
    shared.write("shop/helper.py", "\nRATE = rates\n")
    shared.write("shop/extra.py", "import tidewheel as tw\nfrom . import helper\nclass Extra(tw.Task): pass")
    page.goto(f"{url}/graph")
    summary = page.locator(".alert summary")
    expect(summary).to_contain_text("shop.extra, shop.helper are left out")
    expect(summary).to_contain_text(f"name 'rates' is not defined) at shop{os.sep}helper.py:2")
    shared.write("shop/helper.py", "\n\ndef oops(:\n")
    expect(summary).to_contain_text(f"at shop{os.sep}helper.py:3")
    shared.write("shop/helper.py", "RATE = 1\n")
    expect(page.get_by_role("link", name="Extra,")).to_be_visible()
    expect(summary).to_have_count(0)


def test_a_change_is_compared_checked_restored_and_undone(shared, url, page):
    shared.cli("run", "Listing", *days(1, 2))
    shared.arm("dearer")
    run = shared.cli("rerun", "Listing", *days(1, 2), "--json").json["run"]
    page.goto(url + task("Listing", 1))
    expect(page.locator("#checks")).to_contain_text("has_rows passed")
    expect(page.locator("#changes")).to_contain_text("price 3 -> 4")
    expect(page.locator("#changes")).to_contain_text("<img src=x> https://me:***@shop.test/")
    assert "hunter2" not in page.content()
    expect(page.locator(".versions")).to_contain_text(
        re.compile(r"Made 2026-11-10 06:00:00 by attempt \S+\s+\d+ bytes")
    )

    def prices():
        return [json.loads(shared.read(f"listing-2026-11-0{day}.json"))[0]["price"] for day in (1, 2)]

    link(page, "Restore…").click()
    expect(page.locator(".plan")).to_contain_text("listing-2026-11-01.json comes back, and is accepted")
    assert prices() == [4, 4]
    carry_out(page)
    assert prices() == [3, 4]
    page.goto(f"{url}/runs/{run}")
    link(page, "Undo…").click()
    expect(page.locator(".plan h2")).to_contain_text("Would restore and accept 1 version")
    carry_out(page)
    assert prices() == [3, 3]

    shared.arm("empty")
    shared.cli("rerun", "Listing", "--date", "2026-11-02")
    page.goto(url + task("Listing", 2))
    expect(page.locator("#checks")).to_contain_text("has_rows AssertionError: no rows")
    expect(page.locator(".versions li", has_text="replaced")).to_contain_text(f"by attempt {run}.")
    page.locator(".versions li", has_text="failed attempt").get_by_role("link", name="Compare").click()
    expect(page.locator(".diff")).to_contain_text("1 row removed")


def test_a_result_that_was_checked_or_rejected_and_a_stopped_rebuild_say_so(shared, url, page):
    source = (
        "import tidewheel as tw\nfrom .main import Writing\nclass Counted(Writing, tw.TaskDay):\n    pass\n"
    )
    shared.write("shop/counted.py", source)
    shared.cli("run", "Counted", *days(1, 2))
    check = "    @tw.verify\n    def is_first(self): return self.date_str.endswith('1')\n"
    shared.write("shop/counted.py", source + check)
    page.goto(f"{url}/plan/backfill/Counted?from=2026-11-01&to=2026-11-02")
    expect(page.locator(".plan h2")).to_contain_text("2 will be checked")
    carry_out(page)
    expect(page.locator("#attempts .state")).to_have_text(["rejected", "checked"])
    page.goto(url + task("Counted", 2))
    expect(page.locator(".verdict")).to_contain_text("its result failed a check")
    expect(page.locator("#checks")).to_contain_text("is_first() returned False")

    with closing(sqlite3.connect(shared / "elsewhere.db")) as database:
        database.execute("CREATE TABLE posts (n)")
    shared.cli("run", "Posted", "--date", "2026-10-01")
    shared.arm("posting")
    shared.write("data/2026-10-01/day.json", "[]")
    run = shared.cli("run", "Posted", "--date", "2026-10-01", "--json").json["run"]
    page.goto(f"{url}/runs/{run}")
    expect(page.locator("#attempts .state")).to_have_text("stopped")
    expect(page.locator("#undone")).to_contain_text("a rebuild was stopped before")
