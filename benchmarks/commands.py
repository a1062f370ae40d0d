"""Every command as a whole process, in a project of 30 days and in one of two years with a full trash.

    python benchmarks/commands.py [--days 731] [--rounds 3] [--only small|large]

A small request is compared with the same in the small project, and a large one with a peer in the large project.
A wrong result ends the program.
"""

import argparse
import json
import shutil
from datetime import timedelta
from functools import partial

from measuring import WORKLOADS, best, in_turns, python, require, row, scratch, table
from shop_project import LAST_DAY, TASKS_A_DAY, Shop

SMALL_DAYS, MANY_DAYS = 30, 92
DAY = "--date 2025-12-30"
CHAIN = f"Total --date {LAST_DAY}"


def saying(line, expected):
    return f"`{line.replace('2025-12-30T10', 'H').replace(DAY, '--date D')}`", lambda shop: shop.command(
        line, expected
    )


def tab(line, expected):
    def press(shop):
        answer = shop.folder.parent / "answer"
        asked = {"_ARGCOMPLETE": "1", "COMP_LINE": line, "COMP_POINT": str(len(line))}
        cost = shop.command("", **asked, _ARGCOMPLETE_STDOUT_FILENAME=str(answer))
        require(answer.read_text().split() == [expected], f"{line} is completed with {answer.read_text()}")
        return cost

    return press


def first_tab(shop):
    (shop.folder / ".tidewheel/completion.json").unlink(missing_ok=True)
    return tab("tidewheel run Se", "Sessions")(shop)


def clean_one(shop):
    cost = shop.command(f"clean Sessions {DAY} --yes", "Cleaned 1 output")
    shop.command(f"restore Sessions {DAY}", "restored and accepted")
    return cost


def restore_one(shop):
    shop.command(f"clean Sessions {DAY} --yes", "Cleaned 1 output")
    return shop.command(f"restore Sessions {DAY}", "restored and accepted")


def try_one(shop):
    source = (shop.folder / "shop.py").read_text()
    shop.edit("DISCOUNT")
    cost = shop.command(f"try Prices {DAY}", "20 rows changed")
    (shop.folder / "shop.py").write_text(source)
    return cost


def schedule_once(shop, is_due):
    shop.wait(minutes=int(is_due))
    before, cost = shop.latest_run(), shop.command("schedule --once")
    require((shop.latest_run() != before) == is_due, "the schedule's job ran at the wrong time")
    return cost


def execute(shop):
    script = "import shop, tidewheel\nprint(tidewheel.build([shop.Sessions('2025-12-30')]))\n"
    (shop.folder / "script.py").write_text(script)
    return shop.command("exec script.py", "True")


def new_project(shop):
    cost = shop.command("new another", "another")
    shutil.rmtree(shop.folder / "another")
    return cost


SMALL_REQUESTS = dict(
    [
        ("`run` of a day, with nothing to do", lambda shop: shop.run(f"Sessions {DAY}", 0)),
        saying("--help", "usage: tidewheel"),
        saying("run --help", "--workers"),
        saying("run Orders --help", "--shop"),
        ("A tab for a command", tab("tidewheel hi", "history")),
        ("The first tab for a task", first_tab),
        ("A later tab for a task", tab("tidewheel run Se", "Sessions")),
        ("A later tab for a parameter", tab("tidewheel run Orders --sh", "--shop")),
        saying("completion bash", "complete"),
        ("`new`", new_project),
        ("`exec`", execute),
        saying("ls", "Orders +day +--shop"),
        saying("info", "ledger.sqlite"),
        saying("info Total", "Clicks +2 steps away"),
        saying(f"info Sessions {DAY}", "24 Clicks"),
        saying("graph", "Clicks"),
        saying(f"graph Total {DAY} --depth 2", "2025-12-30T23"),
        saying(f"plan Sessions {DAY}", r"all fresh \(25 tasks"),
        saying("status --last 7", "7 done"),
        saying("status --late", "Nothing is late"),
        saying("history", "ran +.*Total"),
        saying("history --since 1h", "25 fresh"),
        saying(f"history Clicks {DAY}", "2025-12-30T23:00"),
        saying("history Orders --shop north", "2025-12-31"),
        saying("logs Clicks --date 2025-12-30T10", "counted"),
        saying(f"diff Sessions {DAY}", "Compared with 1 version"),
        saying(f"restore Sessions {DAY} --list", "replaced"),
        saying(f"accept Sessions {DAY}", "accepted Sessions"),
        saying(f"rerun Prices {DAY}", "Ran 1 task"),
        ("`clean Sessions --date D --yes`", clean_one),
        ("`restore Sessions --date D`", restore_one),
        ("`try Prices --date D`, after an edit", try_one),
        saying("schedule --list", "next: due now"),
        ("`schedule --once`, with a job due", partial(schedule_once, is_due=True)),
        ("`schedule --once`, with none", partial(schedule_once, is_due=False)),
    ]
)


def small_requests(small, large, rounds):
    sizes = (f"{shop.days:,} days: wall, CPU" for shop in (small, large))
    table("A small request", *sizes, "Growth", "To the first row")
    no_op = None
    for title, command in SMALL_REQUESTS.items():
        few, many = map(best, in_turns(rounds, partial(command, small), partial(command, large)))
        no_op = no_op or many
        row(title, few, many, many.over(few), many.over(no_op))


def show(title, cost, peer_title, peer):
    row(title, cost, peer_title, peer, cost.over(peer))


def bare(shop, verb, pairs):
    listing = shop.folder.parent / "pairs.json"
    listing.write_text(json.dumps([[str(path) for path in pair] for pair in pairs]))
    return python(WORKLOADS / "bare_files.py", verb, listing)


def the_whole_chain(shop):
    tasks = shop.days * (TASKS_A_DAY - 1)
    no_op = best([shop.run(CHAIN, 0) for _ in range(2)])
    for title, line, expected in (
        (
            f"`plan` at the end of the chain, {tasks:,} tasks",
            f"plan {CHAIN}",
            rf"all fresh \({tasks:,} tasks",
        ),
        ("`rerun` there", f"rerun {CHAIN}", "Ran 1 task"),
        ("`info` there", f"info {CHAIN}", f"{shop.days * 24:,} Clicks"),
        ("`graph` there", f"graph {CHAIN}", str(shop.first)),
        ("`status` of all periods", f"status {shop.last(shop.days)}", f"{shop.days:,} done"),
        ("`status`, which shows a year", "status", "done"),
        ("`accept --code`", "accept --code", "no change of code"),
        ("`restore --list`", "restore --list", f"Total\\(date_value={shop.first}"),
        ("`clean --older-than`, a preview", "clean Clicks --older-than 7d", "Add --yes to clean"),
    ):
        show(title, shop.command(line, expected), "A no-op at the chain's end", no_op)


def many_hours(shop):
    hours, line = min(MANY_DAYS, shop.days) * 24, f"Clicks {shop.last(MANY_DAYS)}"
    no_op = "A no-op of them", shop.run(line, 0)
    show(f"`accept` of {hours:,} hours", shop.command(f"accept {line}", "accepted"), *no_op)
    show("`clean` of them, a preview", shop.command(f"clean {line}", f"clean {hours:,} outputs"), *no_op)
    files = sorted(shop.folder.glob("data/**/clicks*"))[-hours:]
    contents = [file.read_bytes() for file in files]
    cleaning = shop.command(f"clean {line} --yes", f"Cleaned {hours:,} outputs")
    require(not any(file.exists() for file in files), "clean left a file")
    restoring = shop.command(f"restore {line}", "restored and accepted")
    require([file.read_bytes() for file in files] == contents, "restore brought other files back")
    pairs = [(file, shop.folder.parent / f"aside/{n}/file") for n, file in enumerate(files)]
    show("`clean --yes` of them", cleaning, "A loop that renames them", bare(shop, "away", pairs))
    show("`restore` of them", restoring, "A loop that renames them back", bare(shop, "back", pairs))
    shop.run(line, 0)

    redoing = shop.command(f"rerun {line}", f"Ran {hours:,} tasks")
    rebuild = "Their rebuild after an edit", shop.rebuild(MANY_DAYS)
    show("`rerun` of them, which examines the chain too", redoing, *rebuild)
    run = shop.latest_run()["run"]
    for title, words, expected in (
        ("`history --run` of that rebuild", "history", "its code changed"),
        ("`diff --run` of it", "diff", f"Compared with {hours:,} versions"),
        ("`restore --run` of it, a preview", "restore", f"Add --yes to restore {hours:,} versions"),
        ("`restore --run --yes`", "restore --yes", f"Restored and accepted {hours:,} versions"),
    ):
        show(title, shop.command(f"{words} --run {run}", expected), *rebuild)
    require([file.read_bytes() for file in files] == contents, "restore --run brought other files back")


def an_edit(shop):
    line = f"Prices {shop.last(shop.days)}"
    shop.edit("DISCOUNT")
    trial = shop.command(f"try {line}", f"{shop.days * 20:,} rows changed")
    show(f"`try` of {shop.days:,} days", trial, "Rebuilding them", shop.run(line, shop.days))


def garbage(shop, oldest_run, then):
    shop.command("gc")  # the trials' files
    walk = bare(shop, "walk", [(shop.folder, "")])
    show("`gc`, with nothing expired", shop.command("gc", "Removed 0 expired"), "A walk of the project", walk)
    versions = list(shop.folder.glob(f".tidewheel/trash/{oldest_run}.*"))
    copies = [(shutil.copytree(path, shop.folder.parent / "copies" / path.name), "") for path in versions]
    bare(shop, "away", [])  # which syncs: what never reached the disk is quicker to delete
    shop.now = then + timedelta(days=30, minutes=1)
    cost = shop.command("gc", f"Removed {len(versions):,} expired")
    require(versions and not any(path.exists() for path in versions), "gc left a version")
    show(
        f"`gc` of {len(versions):,} versions", cost, "A loop that deletes them", bare(shop, "delete", copies)
    )


def with_a_past(shop):
    """Gives the run whose versions are the oldest in the trash, and its time."""
    shop.build()
    shop.rebuild(MANY_DAYS)
    oldest = shop.latest_run()["run"], shop.now
    shop.wait(hours=1)
    shop.rebuild()
    shop.wait(hours=2)
    return oldest


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--days", type=int, default=731, help="of the large project")
    parser.add_argument("--rounds", type=int, default=3, help="of each small request")
    parser.add_argument("--only", choices=["small", "large"], help="requests")
    options = parser.parse_args()
    with scratch() as folder:
        large = Shop(folder / "large", options.days)
        oldest = with_a_past(large)
        if options.only != "large":
            with_a_past(small := Shop(folder / "small", SMALL_DAYS))
            small_requests(small, large, options.rounds)
        if options.only != "small":
            table("A large request", "Wall, CPU", "Its peer", "Wall, CPU", "Ratio")
            the_whole_chain(large)
            an_edit(large)
            many_hours(large)
            garbage(large, *oldest)


if __name__ == "__main__":
    main()
