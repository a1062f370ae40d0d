"""Runs the examples in the README and the docs.

A block with `title="NAME"` is written to that file. Each `$ ` line of a `console` block is then run, and must
exit 0, or N if it ends in `# exits N`. `cd` carries over to later lines. Lines shown under a command must be all of its
standard output, or of its standard error and then its standard output. `...` stands for any text within a line, and
alone for any number of lines.
"""

import os
import re
import subprocess
import sys
from pathlib import Path

import pytest
from support.manual import Command, File, anchors_of, matches, prose_of, steps_of

ROOT = Path(__file__).parent.parent
PAGES = [ROOT / "README.md", ROOT / "CONTRIBUTING.md", *sorted((ROOT / "docs").glob("*.md"))]


def runnable_pages():
    return [page for page in PAGES if any(isinstance(step, Command) for step in steps_of(page))]


@pytest.mark.skipif(os.name == "nt", reason="the examples are for a POSIX shell")
@pytest.mark.parametrize("page", runnable_pages(), ids=lambda page: page.name)
def test_examples_print_what_the_page_shows(page, tmp_path):
    folder = tmp_path
    environment = {**os.environ, "PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"}
    faults = []
    for step in steps_of(page):
        if isinstance(step, File):
            (folder / step.name).parent.mkdir(parents=True, exist_ok=True)
            (folder / step.name).write_text(step.text, encoding="utf-8")
        elif step.line.startswith("cd ") and "&&" not in step.line:
            folder /= step.line[3:].strip()
        else:
            done = subprocess.run(
                step.line, shell=True, cwd=folder, env=environment, capture_output=True, text=True
            )
            if re.search(r"comes with tidewheel's '\w+' extra|No module named '(luigi|fsspec)'", done.stderr):
                pytest.skip(f"{page.name} needs an extra")
            outputs = done.stdout, done.stderr + done.stdout
            is_as_shown = not step.shown.strip() or any(matches(step.shown, output) for output in outputs)
            if done.returncode != step.exit_status or not is_as_shown:
                faults.append(
                    f"$ {step.line}\n{step.shown}--- exited {done.returncode}, and printed:\n{done.stdout}"
                    f"--- and on standard error:\n{done.stderr}"
                )
    if faults:
        pytest.fail("\n".join(faults), pytrace=False)


@pytest.mark.parametrize(
    ("shown", "is_match"),
    [
        ("Ran 2 tasks.\n  ran: A, B", True),
        ("Ran ... tasks.\n...", True),
        ("...\nRan 2 tasks.\n  ...\n  ran: ...", True),
        ("Ran 2 tasks.", False),
        ("Ran 3 tasks.\n...", False),
        ("Ran ... B", False),
        ("Ran . tasks.\n...", False),
    ],
)
def test_only_dots_stand_for_what_a_page_leaves_out(shown, is_match):
    assert matches(shown, "Ran 2 tasks.\n  ran: A, B\n") is is_match


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    def exists(link):
        path, _, anchor = link.partition("#")
        target = page.parent / path if path else page
        return target.exists() and (not anchor or anchor in anchors_of(target))

    assert [link for link in re.findall(r"\]\((?!https?:)([^)]+)", prose_of(page)) if not exists(link)] == []


def test_reference_names_every_command_option_and_setting():
    from tidewheel._core.settings import SETTING_NAMES
    from tidewheel.cli.commands import COMMANDS

    options = {f"--{option.name}" for command in COMMANDS.values() for option in command.options}
    reference = (ROOT / "docs/commands.md").read_text(encoding="utf-8")
    assert [name for name in (*COMMANDS, *options, *SETTING_NAMES) if f"`{name}" not in reference] == []
