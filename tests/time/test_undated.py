"""A source that declares nothing and never looks at its date, and the ways out that summaries print."""

import pytest

PAGE = """
from urllib.request import urlopen

class Page(tw.TaskDay):
    # declarations

    def run(self):
        ran("Page")
        self.output().write_json(urlopen("data:,live").read().decode())

@tw.requires(Page)
class Parse(tw.TaskDay):
    def run(self):
        self.output().write_json(self.input().read_json())
"""
FETCH = 'urlopen("data:,live").read().decode()'


@pytest.fixture
def page(quick):
    quick.pipeline(PAGE)
    return quick


def test_a_live_page_is_not_filed_under_several_past_days(page):
    done = page.cli("run", "Parse", "--last", 3)
    assert (done.status, done.ran) == (3, ["Page"])
    assert "held: Page(date_value=2026-11-07) and 1 more (2026-11-07 to 2026-11-08)" in done.stdout
    assert "undated: Page(date_value=2026-11-09)" in done.stdout and "snapshot = True" in done.stdout
    assert "--with-missing" not in done.stdout
    assert page.cli("run", "Parse", "--last", 3).ran == []
    assert page.cli(*done.advice[0]).status == 0
    assert page.cli("run", "Parse", "--last", 3).status == 0


def test_it_is_filed_there_if_asked_or_declared(page):
    anyway = page.cli("run", "Page", "--last", 3).advice[1]
    assert page.cli(*anyway).ran == ["Page"] * 2
    page.edit("pipeline.py", "# declarations", "settles_after = 0")
    done = page.cli("run", "Page", "--last", 5)
    assert (done.status, done.ran, "undated" in done.stdout) == (0, ["Page"] * 2, False)


def test_a_list_of_shops_does_not_date_a_crawl(page):
    page.edit("pipeline.py", "# declarations", "def requires(self): return Shops()")
    page.write("shops.txt", "a")
    shops = "class Shops(tw.ExternalTask):\n    def output(self): return tw.LocalTarget('shops.txt')\n\n"
    page.edit("pipeline.py", "class Page", shops + "class Page")
    done = page.cli("run", "Page", "--last", 3)
    assert (done.status, done.ran) == (3, ["Page"])


@pytest.mark.parametrize(
    ("work", "is_told"),
    [
        ("open('now.json').read()", True),
        ("time.time()", True),
        ("urlopen(f'data:,{self.date_str}').read().decode()", False),
        ("[1, 2]", False),
    ],
)
def test_other_sources_are_backfilled(page, work, is_told):
    page.write("now.json", "1")
    page.edit("pipeline.py", FETCH, work)
    page.edit("pipeline.py", "from urllib", "import time\nfrom urllib")
    done = page.cli("run", "Page", "--last", 3, "--quiet")
    assert (done.status, done.ran, "undated: Page" in done.stdout) == (0, ["Page"] * 3, is_told)


def test_today_is_fetched_without_a_word(page):
    done = page.cli("run", "Page", "--date", "today")
    assert (done.status, done.ran, "undated" in done.stdout) == (0, ["Page"], False)


@pytest.mark.parametrize("cleaning", [("--date", "2026-11-10"), ("--older-than", "1d")])
@pytest.mark.parametrize("flags", [(), ("--with-missing",)])
def test_a_rerun_that_lacks_a_past_snapshot_points_to_the_trash(page, cleaning, flags):
    page.edit("pipeline.py", "# declarations", "snapshot = True")
    page.cli("run", "Parse", "--date", "today")
    page.at("2026-11-14T12:00Z").cli("clean", "Page", *cleaning, "--yes")
    rerun = ("rerun", "Parse", "--date", "2026-11-10", *flags)
    stuck = page.cli(*rerun)
    assert stuck.status and stuck.advice == [["restore", "Page", "--date", "2026-11-10"]], stuck.text
    assert page.cli(*stuck.advice[0]).status == 0
    done = page.cli(*rerun)
    assert (done.status, done.ran, "ran: Parse" in done.stdout) == (0, [], True)
