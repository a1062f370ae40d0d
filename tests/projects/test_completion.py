import os
import subprocess
import sys
from pathlib import Path

import pytest
from support.servers import program

from tidewheel.cli.commands import COMMANDS

BASH = """
eval "$(tidewheel completion bash)"
COMP_LINE=$1 COMP_POINT=${#1} COMP_TYPE=9
spec=$(complete -p tidewheel); spec=${spec##*-F }
${spec%% *} tidewheel
printf '%s\\n' "${COMPREPLY[@]}"
"""
FISH = "tidewheel completion fish | source; complete --do-complete $argv[1]"
# zsh completes only at a prompt, so this types the line and a tab into one.
ZSH = """
zmodload zsh/zpty
zpty shell zsh -f -i
zpty -w shell 'autoload -U compinit; compinit -u -D; eval "$(tidewheel completion zsh)"'
zpty -w shell "$1"$'\\t\\C-aprint -l > typed \\C-e; exit'
zpty -r shell > /dev/null
tail -n 1 typed
"""
SHELLS = {"bash": ["-c", BASH, "-"], "fish": ["--no-config", "-c", FISH], "zsh": ["-fc", ZSH, "-"]}


def offered(project, shell, line):
    path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    environment = {**os.environ, "PATH": path, "HOME": str(project.root), "TERM": "dumb"}
    done = subprocess.run(
        [program(shell), *SHELLS[shell], line], env=environment, capture_output=True, text=True, timeout=100
    )
    return sorted(line.split()[0] for line in done.stdout.splitlines() if line.strip())


@pytest.mark.parametrize("shell", SHELLS)
def test_task_names_complete(sales, shell):
    sales.write("pipeline.py", sales.read("pipeline.py") + "print('noise on import')\n")
    assert offered(sales, shell, "tidewheel run ReportW") == ["ReportWeek"]


@pytest.mark.parametrize(
    ("line", "words"),
    [
        ("tidewheel re", ["rerun", "restore"]),
        ("tidewheel clean Fetch --ol", ["--older-than"]),
        ("tidewheel run Fetch --date-", ["--date-value"]),
        ("tidewheel graph --format m", ["mermaid"]),
        ("tidewheel run --module nowhere Rep", []),
    ],
)
def test_commands_options_and_values_complete(sales, line, words):
    assert offered(sales, "bash", line) == words


def test_another_shell_is_refused(project):
    outcome = project.cli("completion", "csh")
    assert outcome.status == 2 and "bash, zsh and fish" in outcome.stderr


def test_a_tab_imports_the_project_again_only_after_an_edit(sales):
    counting = "with open('imports.txt', 'a') as file: file.write('x')\n"
    sales.write("pipeline.py", sales.read("pipeline.py") + counting)
    (sales.root / ".tidewheel").mkdir(exist_ok=True)
    assert offered(sales, "bash", "tidewheel run ReportW") == ["ReportWeek"]
    assert offered(sales, "bash", "tidewheel run Fetch --date-") == ["--date-value"]
    assert sales.read("imports.txt") == "x"
    sales.write("pipeline.py", sales.read("pipeline.py") + "class ReportWide(ReportWeek): pass\n")
    assert offered(sales, "bash", "tidewheel run ReportWi") == ["ReportWide"]
    sales.write(".tidewheel/completion.json", "[1, 2")
    assert offered(sales, "bash", "tidewheel run ReportWi") == ["ReportWide"]


def test_help_imports_neither_the_project_nor_the_engine(project):
    project.pipeline("print('the project was imported')")
    project.env["PYTHONPROFILEIMPORTTIME"] = "1"
    done = project.cli("run", "--help")
    assert "--workers" in done.stdout and "tidewheel.task" in done.stderr
    assert "tidewheel.engine.graph" not in done.stderr and "was imported" not in done.stdout


def test_every_command_has_its_action():
    assert all(callable(command.action()) for name, command in COMMANDS.items() if name != "exec")
