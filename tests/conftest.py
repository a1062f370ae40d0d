import gc
import os

import pytest
from support import preloaded
from support.forked import Commands
from support.project import Project, QuickProject


@pytest.fixture(autouse=True)
def _in_a_scratch_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name in [name for name in os.environ if name.startswith("TIDEWHEEL_")]:
        monkeypatch.delenv(name)


@pytest.fixture
def project(tmp_path):
    project = Project(tmp_path)
    yield project
    project.stop_all()


@pytest.fixture(scope="module")
def commands():
    with Commands() as commands:
        yield commands


@pytest.fixture
def quick(tmp_path, commands):
    return QuickProject(tmp_path, commands)


@pytest.hookimpl(tryfirst=True)  # before xdist reads the groups
def pytest_collection_modifyitems(config, items):
    for item in items:
        # A program of its own. In a package, its tasks' code would be the whole suite, which each build would parse.
        item.module.__package__ = ""
    if hasattr(config, "workerinput"):
        _share_out(items)


def _share_out(items):
    """What takes long starts first. A file stays with one worker, which sets up its fixtures once."""
    items.sort(key=lambda item: [not item.get_closest_marker(name) for name in ("timeout", "xdist_group")])
    for item in items:
        if not item.get_closest_marker("xdist_group"):
            item.add_marker(pytest.mark.xdist_group(f"{item.path.parent.name}.{item.path.stem}"))


@pytest.hookimpl(wrapper=True)
def pytest_collection():
    gc.disable()  # importing the tests and their libraries makes many objects and little garbage
    try:
        return (yield)
    finally:
        gc.enable()


def pytest_addoption(parser):
    parser.addoption("--no-skips", action="store_true", help="fail if any test is skipped")


def pytest_sessionfinish(session):
    preloaded.stop_servers()
    reporter = session.config.pluginmanager.get_plugin("terminalreporter")
    if session.config.getoption("--no-skips") and reporter and reporter.stats.get("skipped"):
        reporter.write_line("\nTests were skipped, and --no-skips allows none.")
        session.exitstatus = pytest.ExitCode.TESTS_FAILED
