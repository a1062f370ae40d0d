"""The commands new and generate."""

import os
import shlex

from tidewheel.cli.arguments import Invocation
from tidewheel.operations.project.scaffold import generate_task, new_project


def do_new(invocation: Invocation) -> int:
    folder = invocation.options.name
    package, files = new_project(folder)
    invocation.output.say(
        f"Made the project {package}: a daily price crawl of a demo shop, with a weekly report. Next:\n\n"
        f"  cd {shlex.quote(folder)}\n  tidewheel run ReportWeek --last 1\n  tidewheel status\n\n"
        f"To crawl your own pages, name their list in {os.path.join(package, 'source.py')}."
    )
    invocation.output.report({"package": package, "folder": folder, "files": [str(path) for path in files]})
    return 0


def do_generate(invocation: Invocation) -> int:
    here = os.getcwd()
    os.chdir(invocation.settings.root)
    made = generate_task(invocation.options.name, invocation.settings)
    path = str(made.path.relative_to(here) if made.path.is_relative_to(here) else made.path)
    advice = "" if made.is_found else f' Add "{made.module}" to the setting module, so that it is found.'
    invocation.output.say(f"Wrote {made.family} in {path}.{advice}")
    invocation.output.report({"family": made.family, "module": made.module, "files": [path]})
    return 0
