"""The engine is killed at every step between "about to run" and "recorded"."""

import os
from pathlib import Path

import pytest

pytestmark = pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")


@pytest.mark.parametrize(
    ("scenario", "fault", "check"),
    [
        ("first", "kill", "exists"),
        ("first", "power", "fresh"),
        ("rebuild", "kill", "fresh"),
        ("rebuild", "power", "fresh"),
        ("batch", "kill", "fresh"),
        ("batch", "power", "exists"),
    ],
)
def test_next_run_gives_the_clean_result(project, scenario, fault, check):
    project.env["PYTHONPATH"] = str(Path(__file__).with_name("crash_project"))
    result = project.python(Path(__file__).with_name("crash_driver.py"), scenario, fault, check)
    assert result.status == 0, result.stderr
    assert int(result.stdout) > 30  # the moments at which it was killed
