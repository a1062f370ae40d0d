"""What someone puts into a store's output folder never expires with the leftovers of an attempt that failed."""

import os

import pytest
from support.file_stores import on

import tidewheel as tw
from tidewheel._core.settings import load_settings
from tidewheel.operations import amending

meanwhile = []


class Upload(tw.Task):
    day = tw.IntParameter()

    def output(self):
        return tw.target_for(f"{os.environ['PLACE']}/{self.day}")

    def run(self):
        tw.target_for(f"{self.output().path}/totals.json").write_json(os.urandom(8).hex())
        if meanwhile:
            meanwhile.pop()()
            raise OSError("The source is down")
        tw.target_for(f"{self.output().path}/_SUCCESS").open("w").close()


@on("file", "moto")
@pytest.mark.parametrize(("name", "expires"), [("notes.txt", False), ("part-0007.csv", True)])
def test_a_file_that_the_class_has_never_made(place, monkeypatch, name, expires):
    monkeypatch.setenv("PLACE", place.url)
    assert tw.build([Upload(1)])
    meanwhile.append(lambda: place.put(f"2/{name}", b"mine"))
    assert not tw.build([Upload(2)])
    [version] = amending.versions(None, load_settings())
    assert version.is_foreign != expires
