import pytest
from support.postgres import postgres, postgres_url  # noqa: F401
from support.web import SHOP, links_of, text_of

pytest.importorskip("psycopg")


def test_every_page_and_action_works_with_a_ledger_in_postgresql(project, serve, postgres, postgres_url):  # noqa: F811
    project.pipeline(SHOP, f'ledger = "{postgres_url}"')
    project.arm("bad")
    site = serve()
    run = site.carry_out("/plan/backfill/Report?p.date_value=2026-11-02")
    assert "13 ran" in text_of(run)
    assert "no price on the page" in site.read(links_of(run, "/attempts/")[0])
    assert "Durations 6 periods" in site.read("/tasks/Parse?p.date_value=2026-11-03")
    assert "Parse" in site.read("/graph/Fetch?p.date_value=2026-11-03")
    for kind in ("worked", "troubled"):
        assert links_of(site.get(f"/runs?kind={kind}&q=report+date-value"), "/runs/") == [run.url.path]
    assert not links_of(site.get("/runs?q=counts"), "/runs/")  # a key of every summary
    assert links_of(site.get("/runs?q=fetch+2026-11-05"), "/runs/") == [run.url.path]
    assert "Time by class" in text_of(run) and "blocked 1 Report" in text_of(run)

    project.disarm("bad")
    project.arm("other")
    rerun = site.carry_out("/plan/rerun/Parse?from=2026-11-02&to=2026-11-03")
    assert "2 restored" in text_of(site.carry_out(links_of(rerun, "/undo/")[0]))
    assert "false" in project.read("data/2026-11-03/parse.json")
    assert "1 retired" in text_of(site.carry_out("/plan/accept/Parse?p.date_value=2026-11-04"))
    assert "2 cleaned" in text_of(site.carry_out("/plan/clean/Fetch?older=2026-11-04"))
    postgres.stop()
    assert postgres.password not in site.read("/", 500)
