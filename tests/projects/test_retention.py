"""`clean --older-than` finds old files of every variant without making a task for each day of each."""

import pytest

PIPELINE = """
class Crawl(tw.TaskDay):
    shop = tw.Parameter()

    def output(self):
        ran(self)
        return tw.LocalTarget(f"{layout}")

    def run(self):
        self.output().write_json(1)

class Shops(tw.WrapperTask):
    def requires(self):
        return [Crawl("2026-10-20", shop=str(n)) for n in range(4)]
"""


@pytest.mark.parametrize(
    ("layout", "most_tasks"),
    [
        ("data/{self.date_str}/crawl.{self.shop}.json", 6000),
        ("{self.shop}/{self.date_str}-{self.shop}.json", 6000),
        ("{self.date_str[:4]}/{self.shop}/{self.date_str}.json", 20000),
    ],
)
def test_an_unrecorded_file_of_one_variant_is_found_years_back(quick, layout, most_tasks):
    quick.at("2026-11-01T00:00+00:00").pipeline(PIPELINE.format(layout=layout))
    assert quick.cli("run", "Shops").status == 0
    old = eval(f'f"{layout}"', {"self": type("Old", (), {"shop": "2", "date_str": "2024-03-07"})})
    quick.write(old, "1")
    preview = quick.cli("clean", "Crawl", "--older-than", "7d", "--json")
    assert preview.status == 0 and old in preview.stdout and len(preview.ran) < most_tasks
    assert "2024-03-06" not in preview.stdout and preview.stdout.count("2024-03-08") < 4
