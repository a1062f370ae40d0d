"""A root_dir that other checkouts and projects reach: nobody takes its files for their own fresh results."""

import re
import shutil
import subprocess

import pytest

from tidewheel._core import state_place
from tidewheel._core.settings import load_settings

SALES = """
class Sales(tw.TaskDay):
    rebuild_policy = "auto"

    def run(self):
        ran(self)
        self.output().write_json("first")
"""
OTHER = SALES.replace("first", "second")
RUN = ("run", "Sales", "--date", "2026-01-05")


@pytest.fixture
def data(tmp_path):
    return tmp_path / "data"


@pytest.fixture
def deploy(checkout, data):
    def make(name, source, scheme="", module="pipeline", more=""):
        project = checkout(name, source, f'root_dir = "{scheme}{data}"\n{more}')
        (project / "pipeline.py").rename(project / f"{module}.py")
        project.edit("tidewheel.toml", '"pipeline"', f'"{module}"')
        return project

    return make


def sales(data, name="sales"):
    return (data / f"2026-01-05/{name}.json").read_text().strip('"\n')


def test_a_fresh_checkout_does_not_adopt_what_another_ledger_made_in_a_store(deploy, data):
    first = deploy("first", SALES, "file://")
    first.ok(*RUN)
    second = deploy("second", OTHER, "file://")
    for words in (RUN, RUN, ("plan", *RUN[1:])):
        refused = second.do(*words)
        assert (refused.status, refused.ran) == (2, []) and str(first / ".tidewheel") in refused.text
    second.write("tidewheel.toml", second.read("tidewheel.toml") + f'state_dir = "{first / ".tidewheel"}"')
    assert second.ok(*RUN).ran == ["Sales"] and sales(data) == "second"

    shutil.rmtree(first / ".tidewheel")
    subprocess.run(re.search("mkdir -p .*", first.do(*RUN).text)[0], shell=True, check=True)
    assert "adopted 1" in first.ok(*RUN).text


def test_ledgers_that_each_know_the_store_already_go_on(deploy, data):
    hosts = [deploy(name, SALES, "file://") for name in ("one", "two")]
    for host in hosts:
        shutil.rmtree(data / ".tw-state", ignore_errors=True)
        host.ok(*RUN)
    assert [host.ok(*RUN).ran for host in hosts] == [[], []]


@pytest.mark.parametrize("disk", ["network", "volume"])
def test_a_new_container_misses_the_ledger_of_data_that_outlasted_the_last(tmp_path, monkeypatch, disk):
    (app := tmp_path / "app").mkdir()
    (data := tmp_path / "share" if disk == "network" else app / "data").mkdir()
    (app / "tidewheel.toml").write_text(f'root_dir = "{data}"')
    monkeypatch.setattr(state_place, "network_kind", lambda path: "nfs" if disk == "network" else None)
    monkeypatch.setattr(state_place, "is_mount_point", lambda path: path == str(data))
    first = load_settings(str(app))
    assert (first.state_dir, first.state.refusal) == (str(app / ".tidewheel"), None)
    first.state_places().leave_note(first.state_dir)
    subprocess.run(re.search("rm .*", load_settings(str(app)).state.refusal)[0], shell=True, check=True)
    assert load_settings(str(app)).state.refusal is None


@pytest.mark.parametrize(("scheme", "more"), [("", ""), ("", 'state_dir = "own"'), ("file://", "")])
def test_two_projects_do_not_share_the_file_of_a_class_name(deploy, data, scheme, more):
    first, second = deploy("a", SALES, scheme, "shop"), deploy("b", OTHER, scheme, "stock", more)
    second.write("own/ledger.sqlite", "")
    first.ok(*RUN)
    for words in (RUN, ("run", "Sales", "--date", "2026-01-06"), ("clean", *RUN[1:], "--yes")):
        refused = second.do(*words)
        assert (refused.status, refused.ran) == (2, []) and "shop.Sales" in refused.text
    line = re.search(r'task_namespace = "\w+"', refused.text)[0]
    second.edit("stock.py", "    def run", f"    {line}\n    def run")
    assert second.ok("run", "stock.Sales", *RUN[2:]).ran == ["stock.Sales"] and first.ok(*RUN).ran == []
    assert (sales(data), sales(data, "sales.namespace=stock")) == ("first", "second")


def test_a_renamed_module_is_no_other_project(deploy, data):
    deploy("v1", SALES, module="shop").ok(*RUN)
    assert deploy("v2", SALES, module="store").ok(*RUN).ran == []
    assert deploy("v3", OTHER, module="store").ok(*RUN).ran == ["Sales"]
    edited = deploy("v4", SALES, module="market")
    line = re.search(r"previous_names = .*", edited.do(*RUN).text)[0]
    edited.edit("market.py", "    def run", f"    {line}\n    def run")
    assert edited.ok(*RUN).ran == ["Sales"] and sales(data) == "first"
