import csv
import gzip
import random
import re
from collections import namedtuple
from datetime import date
from decimal import Decimal
from pathlib import Path

import pytest

import tidewheel as tw
from tidewheel.errors import TidewheelError
from tidewheel.mock import MockTarget


def saved(content):
    Path("file").write_bytes(content if isinstance(content, bytes) else content.encode())
    return tw.LocalTarget("file")


def spreadsheet_cells(delimiter=","):
    with open("file", encoding="utf-8", newline="") as file:
        return list(csv.reader(file, delimiter=delimiter))


@pytest.mark.parametrize(
    "make",
    [
        lambda: tw.LocalTarget("file"),
        lambda: tw.LocalTarget("file", format=tw.format.Gzip),
        lambda: tw.LocalTarget("file", format=tw.format.UTF8 >> tw.format.Gzip),
        lambda: MockTarget("records"),
    ],
)
def test_each_kind_of_file_through_each_kind_of_target(make):
    target, rows = make(), [{"name": "世界\u2028", "note": "a\nb"}, {"name": "b", "note": ""}]
    for kind in ("json", "jsonl", "csv"):
        getattr(target, f"write_{kind}")(rows)
        assert getattr(target, f"read_{kind}")() == rows


def test_json_takes_dates_decimals_and_sets():
    saved("").write_json({"day": date(2026, 11, 3), "price": Decimal("19.99"), "tags": {"é", "a"}})
    assert Path("file").read_text("utf-8") == '{"day": "2026-11-03", "price": 19.99, "tags": ["a", "é"]}\n'


def test_a_failed_write_leaves_the_old_file():
    target = saved("[1]")
    for write in (
        lambda: target.write_jsonl([1, object()]),
        lambda: target.write_jsonl({"a": 1}),
        lambda: target.write_csv(["text"]),
        lambda: target.write_csv([[1, 2], [3]], ["a", "b"]),
    ):
        with pytest.raises((TypeError, TidewheelError)):
            write()
        assert target.read_json() == [1]


def test_json_lines_as_people_save_them():
    assert saved('\ufeff {"a": 1} \r\n\r\n\ufeff2').read_jsonl() == [{"a": 1}, 2]


@pytest.mark.parametrize(
    ("read", "content", "cause"),
    [
        ("read_jsonl", '1\n\n{"a": ', "line 3"),
        ("read_jsonl", "[\n1\n]", "use read_json"),
        ("read_json", "1\n2\n", "read_jsonl"),
        ("read_json", "[" * 100_000, "nested too deeply"),
        ("read_csv", "a,b\ncafé,1".encode("cp1252"), "Save it as UTF-8"),
        ("read_csv", gzip.compress(b"a,b", mtime=0), "UTF-8"),
        ("read_csv", "Prices\n\na;b\n1;2\n", "line 3 has 2 cells.*title"),
        ("read_csv", "Prices,\na,b\n1,2\n", "line 2 has 2 cells.*title"),
        ("read_csv", 'a,b\n"x\ny",2\n3\n', "line 4 has 1 cell"),
        ("read_csv", 'a,b\n1,"2\n3,4\n', "line 2 has a quote"),
        ("read_csv", "a,a\n1,2\n", "repeats the name 'a'"),
        ("read_csv", "a,b;c\n1,2;3\n", "Pass the delimiter"),
    ],
    ids=lambda value: repr(value)[:24],
)
def test_a_bad_file_is_named_with_the_cause(read, content, cause):
    with pytest.raises(TidewheelError, match=f"^file cannot be read.*{cause}"):
        getattr(saved(content), read)()


@pytest.mark.parametrize(
    "content",
    [
        'name,price\n"Tea,\nloose",-3\n',
        '\ufeffname,price\r\n\r\n"Tea,\nloose",-3\r\n,\r\n',
        '\n name , price \n "Tea,\nloose" ,\xa0-3 ',
        'name;price;;\n"Tea,\nloose";-3;;\n;;;\n',
        'sep=;\r\n;name;price\r\n;"Tea,\nloose";-3\r\n',
        '"name"\t"price"\r"Tea,\nloose"\t"-3"\r""\t""\r',
    ],
)
def test_csv_as_people_save_it(content):
    assert saved(content).read_csv() == [{"name": "Tea,\nloose", "price": "-3"}]


def test_csv_rows_and_columns():
    target = saved("")
    target.write_csv([{"a": 1}, {"b": None, "a": 2}, namedtuple("Row", "b")("x")])
    assert spreadsheet_cells() == [["a", "b"], ["1", ""], ["2", ""], ["", "x"]]
    target.write_csv(iter([{"a": 1, "b": 2}, [3]]), columns=["b"])
    assert spreadsheet_cells() == [["b"], ["2"], ["3"]]


def test_formulas_are_disarmed_and_numbers_are_not():
    formulas = ["=1+1", "+1+1", "-1+1", "@SUM(A1)", "\t=1", "\r=1", "  =1", "\uff1d1", "+A1", "-(2*B$3)"]
    formulas += [
        "-2+3+cmd|' /C calc'!A0",
        '+HYPERLINK ("x")',
        "@'file:///a'#$b.A1",
        "-[a.xls]b!c",
        "+f\uff081)",
    ]
    numbers = [-3, -0.5, -1e-9, Decimal("-2.50"), "-7.25"]
    saved("").write_csv([[cell] for cell in formulas + numbers], ["=head"])
    expected = ["'" + cell for cell in ["=head", *formulas]] + [str(number) for number in numbers]
    assert [cell for [cell] in spreadsheet_cells()] == expected


def test_text_that_only_begins_like_a_formula_is_written_as_it_is():
    texts = [
        "+49 30 1234567",
        "+1 (555) 123-4567",
        "+4930123456",
        "+49 30 123456 ext. 7",
        "@anna",
        "@anna thanks!",
    ]
    texts += [
        "-",
        "--",
        "- milk",
        "-20% off",
        "+5%",
        "-.5",
        "--verbose",
        "-12.5,-45.2",
        "\tnote",
        "a;@b;+4930123456",
    ]
    (target := saved("")).write_csv([[text] for text in texts], ["text"])
    assert [cell for [cell] in spreadsheet_cells()[1:]] == texts
    assert [row["text"] for row in target.read_csv()] == texts


def test_apostrophes_that_earlier_versions_wrote_are_still_taken_away():
    assert [row["a"] for row in saved("a\n'+49 30\n'@anna\n''-x\n").read_csv()] == ["+49 30", "@anna", "'-x"]


def test_any_text_comes_back_and_is_never_a_formula():
    rng = random.Random(5)
    pieces = [*"=+-@'\",;|\t\r\n \xa0\ufeffa1", "\r\n", "sep="]

    def text():
        return "".join(rng.choices(pieces, k=rng.randrange(5)))

    for _ in range(1000):
        names = [text() + name for name in "xyz"[: rng.randint(1, 3)]]
        rows = [{name: text() for name in names} for _ in range(rng.randint(1, 4))]
        target = tw.LocalTarget("file")
        target.write_csv(rows)
        assert target.read_csv() == rows
        for row in spreadsheet_cells():
            assert not any(re.match(r"\s*(=|[-+@].*\||[-+]1+[-+=]1+$)", cell) for cell in row)
        assert not re.search(r';"*(=|[-+@]+"|[-+@][a1]*\|)', Path("file").read_bytes().decode())


@pytest.mark.parametrize(
    "content",
    [
        "http://a.test/1,2\nhttps://b.test/#top\n",
        "\ufeff# shops\r\n\r\n  http://a.test/1,2 \r\nhttps://b.test/#top # new\r\nhttp://a.test/1,2",
        'URL\n"http://a.test/1,2"\nhttps://b.test/#top\n',
        "http://a.test/1,2;;\n;;\nhttps://b.test/#top;;\n",
        "Name;Url\nA;http://a.test/1,2\nB; https://b.test/#top\n",
    ],
)
def test_url_lists_as_people_save_them(content):
    assert (
        tw.read_urls(saved(content)) == tw.read_urls("file") == ["http://a.test/1,2", "https://b.test/#top"]
    )


@pytest.mark.parametrize("line", ["a.test/1", "ftp://me:hunter2@a.test/", "http://a.test/1 http://a.test/2"])
def test_a_bad_line_in_a_url_list(line):
    with pytest.raises(TidewheelError, match=r"line 3 is .* not one URL") as error:
        tw.read_urls(saved(f"http://a.test/\n\n{line}\n"))
    assert "hunter2" not in str(error.value)


def test_a_missing_url_list():
    with pytest.raises(TidewheelError, match=r"urls\.txt does not exist"):
        tw.read_urls("urls.txt")
