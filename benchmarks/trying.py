"""Trying an edit on 30 days, against rebuilding them. Both are whole commands, and the trial includes its diff.

python benchmarks/trying.py [--repeats 5] [--pages 500] [--parser regex] [--cpu]

Each day has that many pages, which are parsed and then summed up. The edit changes some prices on every day.
The exit status is 1 if a result is wrong or the target is missed.
"""

import argparse
import json
import sys

from measuring import best, require, row, scratch, table, tidewheel

DAYS = ("--from", "2024-12-01", "--to", "2024-12-30")
MOST_RATIO = 1.3

PIPELINE = """
import re
from html.parser import HTMLParser
import tidewheel as tw

class Fetch(tw.TaskDay):
    extension = ".jsonl"

    def run(self):
        menu = "".join(f'<li><a href="/c/{{n}}">Section {{n}}</a></li>' for n in range(10))
        page = '<html><body><ul>{{}}</ul><h1>Item {{}}</h1><p class="price">{{}}</p></body></html>'
        self.output().write_jsonl(
            {{"url": f"/p/{{n}}", "body": page.format(menu, n, (n * 37 + self.period.start.day) % 1000)}}
            for n in range({pages})
        )

class Texts(HTMLParser):
    def __init__(self, page):
        super().__init__()
        self.texts = []
        self.feed(page)

    def handle_data(self, data):
        self.texts.append(data)

@tw.requires(Fetch)
class Parse(tw.TaskDay):
    extension = ".jsonl"
    diff_key = "url"

    def run(self):
        pages = ((page["url"], {texts}) for page in self.input().read_jsonl())
        self.output().write_jsonl(
            {{"url": url, "name": texts[-2], "price": min(int(texts[-1]), {limit})}} for url, texts in pages
        )

@tw.requires(Parse)
class Total(tw.TaskDay):
    def run(self):
        self.output().write_json({{"total": sum(row["price"] for row in self.input().read_jsonl())}})
"""

TEXTS = {"html": 'Texts(page["body"]).texts', "regex": 're.findall(">([^<]+)<", page["body"])'}


def cost_of(command, folder, tasks):
    cost = tidewheel(command, "Total", *DAYS, "--json", folder=folder)
    count = sum(task["state"] in ("ran", "tried") for task in json.loads(cost.output)["tasks"])
    require(count == tasks, f"{command} did {count} tasks, not {tasks}")
    return cost


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--repeats", type=int, default=5)
    parser.add_argument("--pages", type=int, default=500)
    parser.add_argument("--parser", choices=TEXTS, default="html", help="regex is quicker than the diff")
    parser.add_argument("--cpu", action="store_true", help="count CPU time, on a busy machine")
    options = parser.parse_args()
    trials, rebuilds = [], []
    with scratch() as folder:
        (folder / "tidewheel.toml").write_text('module = "pipeline"\n')
        for round in range(options.repeats + 1):
            source = PIPELINE.format(pages=options.pages, texts=TEXTS[options.parser], limit=950 - 5 * round)
            (folder / "pipeline.py").write_text(
                source + "#" * round
            )  # or its bytecode could pass for current
            if not round:
                cost_of("run", folder, 90)
                continue
            trials.append(cost_of("try", folder, 60))
            rebuilds.append(cost_of("run", folder, 60))
    trial, rebuild = best(trials), best(rebuilds)
    table("Trying an edit on 30 days: wall, CPU", "Rebuilding them", "Ratio", "Goal")
    row(trial, rebuild, trial.over(rebuild), MOST_RATIO)
    return int((trial.cpu / rebuild.cpu if options.cpu else trial.seconds / rebuild.seconds) > MOST_RATIO)


if __name__ == "__main__":
    sys.exit(main())
