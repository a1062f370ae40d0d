"""One matrix of values by databases: each is stored exactly, or refused with its row and column."""

import json
import random
import re
from datetime import UTC, date, datetime, time, timedelta, timezone
from decimal import Decimal
from uuid import UUID
from zoneinfo import ZoneInfo

import pytest
from support.sql import MONDAY, load, loader, only

import tidewheel as tw
from tidewheel.errors import StoreError, TidewheelError

sa = pytest.importorskip("sqlalchemy")
pd, np = pytest.importorskip("pandas"), pytest.importorskip("numpy")
pytestmark = pytest.mark.xdist_group("sql")

TOKYO = ZoneInfo("Asia/Tokyo")
LATE = datetime(2026, 11, 2, 23, 30)
LONG = Decimal("1234567890.123456789")
ID = "12345678-1234-5678-1234-567812345678"
GAPS = [
    None,
    float("nan"),
    np.nan,
    np.float32("nan"),
    pd.NA,
    pd.NaT,
    np.datetime64("NaT", "s"),
    Decimal("NaN"),
]
TEXT_GAPS = [*GAPS, "", " ", "nan", "NaT", "<NA>"]

# For each type of column: what is to be stored, and the ways in which it may be given.
STORED = {
    int: [
        (1, [1, 1.0, "1.0", " +1 ", "01", True, "True", Decimal("1.00"), np.int8(1), np.float64(1), "1e0"]),
        (2**63 - 1, [2**63 - 1, str(2**63 - 1), Decimal(2**63 - 1), np.int64(2**63 - 1)]),
        (None, TEXT_GAPS),
    ],
    float: [(0.1, [0.1, "0.1", ".1", "1e-1", Decimal("0.1")]), (1e300, [1e300, "1E300"]), (None, TEXT_GAPS)],
    Decimal: [
        (LONG, [LONG, str(LONG)]),
        (Decimal("0.1"), [0.1, "0.10"]),
        (10**20, ["1e20"]),
        (None, TEXT_GAPS),
    ],
    "DECIMAL(6,2)": [(Decimal("2.5"), [2.5, "2.500", Decimal("2.50")]), (Decimal("-9999.99"), ["-9999.99"])],
    bool: [
        (True, [True, "True", "t", "YES", 1, 1.0, np.True_]),
        (False, [False, "false", "0"]),
        (None, TEXT_GAPS),
    ],
    str: [
        *((text, [text]) for text in ["", " a ", "nan", "007", "a\r\nb\t\\N'\"", "é🌊"]),
        *[("1", [1, np.int64(1)]), ("True", [True]), ("2026-11-02", [MONDAY]), (str(LONG), [LONG])],
        *[('{"a": [1, null]}', [{"a": [1, np.nan]}]), (ID, [UUID(ID)]), (None, GAPS)],
    ],
    "VARCHAR(3)": [("é🌊c", ["é🌊c"])],
    bytes: [(b"\0\xff'", [b"\0\xff'", bytearray(b"\0\xff'"), str(b"\0\xff'"), "\\x00ff27"]), (None, GAPS)],
    date: [
        (MONDAY, [MONDAY, "2026-11-02", "2026/11/2", "20261102", "2 Nov 2026", "November 2, 2026"]),
        (
            MONDAY,
            [pd.Timestamp(MONDAY), np.datetime64(MONDAY, "ns"), "2026-11-02 00:00", "2026-11-01T15:00Z"],
        ),
        (date(2028, 2, 29), ["2028-02-29"]),
        (None, TEXT_GAPS),
    ],
    datetime: [
        (LATE, [LATE, str(LATE), "2026-11-02T23:30", pd.Timestamp(LATE), np.datetime64(LATE, "ns")]),
        (LATE, [LATE.replace(tzinfo=TOKYO), "2026-11-02T14:30:00Z", "2026-11-02 09:30:00-05:00"]),
        (LATE, [datetime(2026, 11, 2, 16, 30, tzinfo=timezone(timedelta(hours=2))), "2026-11-02 14:30 UTC"]),
        (LATE.replace(microsecond=120), ["2026-11-02 23:30:00.00012", "2026-11-02 23:30:00.000120000"]),
        (None, TEXT_GAPS),
    ],
    "TIME": [(time(9, 5), [time(9, 5), "09:05", "9:05:00"])],
    dict: [
        ({"n": LONG, "x": None}, [{"n": LONG, "x": np.nan}]),
        ({"a": True}, ['{"a": true}', "{'a': True}"]),
    ],
}
REFUSED = {
    int: [2.6, "2.6", "1.000", "1,200", "1_000", "١", 2**63, float(2**53), float("inf"), "n/a", MONDAY, [1]],  # noqa: RUF001
    float: ["2,5", 2**53 + 1, str(2**53 + 1), "1e400", "1e-400"],
    "DECIMAL(6,2)": ["2.555", 0.1 + 0.2, 10_000, float("inf")],
    bool: [2, "maybe"],
    str: ["\ud800", b"\xff", object()],
    "VARCHAR(3)": ["abcdef", "abc ", 1234],
    date: ["01/02/2026", "2026-02-30", "0000-00-00", "today", LATE, 20261102],
    datetime: [
        "2026-11-02 24:30:00",
        "2026-11-02+09:00",
        pd.Timestamp(LATE) + pd.Timedelta(1),
        1_700_000_000,
    ],
    dict: ["plain", {"a": float("inf")}, {"a": object()}],
}


@pytest.fixture(autouse=True)
def _in_tokyo(monkeypatch, _in_utc):
    monkeypatch.setenv("TIDEWHEEL_TIMEZONE", "Asia/Tokyo")


def read_back(db, kind, column, table="prices"):
    """As Python's values of the column's type, and times on Tokyo's clock."""
    cell = f"{column}::text" if kind is dict and db.kind == "postgres" else column
    return [_typed(kind, value) for (value,) in db.run(f"SELECT {cell} FROM {table} ORDER BY n")]


def _typed(kind, value):
    if value is None:
        return None
    if kind is datetime:
        moment = datetime.fromisoformat(str(value))
        return moment.astimezone(TOKYO).replace(tzinfo=None) if moment.tzinfo else moment
    readers = {
        **dict.fromkeys([Decimal, "DECIMAL(6,2)"], Decimal),
        date: date.fromisoformat,
        dict: lambda text: json.loads(text, parse_float=Decimal),
        "TIME": lambda text: time.fromisoformat(text.zfill(8)),
    }
    return readers[kind](str(value)) if kind in readers else value


def table_of(db, kinds, **attributes):
    columns = {"n": int, **{f"c{n}": kind for n, kind in enumerate(kinds)}}
    return loader(db, columns=columns, partition={}, **attributes)(MONDAY)


@pytest.mark.parametrize("chunk_size", [1, 1000])
def test_values_are_stored_exactly(db, chunk_size):
    cases = {kind: [(right, one) for right, ways in STORED[kind] for one in ways] for kind in STORED}
    size = max(map(len, cases.values()))
    columns = [[pairs[n % len(pairs)] for n in range(size)] for pairs in cases.values()]
    rows = [(n, *(column[n][1] for column in columns)) for n in range(size)]
    load(table_of(db, STORED, chunk_size=chunk_size), rows)
    for n, (kind, column) in enumerate(zip(STORED, columns, strict=True)):
        assert read_back(db, kind, f"c{n}") == [right for right, _ in column], kind
    assert db.run(f"SELECT count(DISTINCT c{list(STORED).index(datetime)}) FROM prices") == [(2,)]


def test_values_that_would_change_are_refused(db):
    task = load(table_of(db, REFUSED), [{"n": 0}])
    for n, wrong in enumerate(REFUSED.values()):
        for value in wrong:
            with pytest.raises(
                TidewheelError, match=f"Row 2 for the table 'prices' has .* for 'c{n}', which takes"
            ):
                load(task, [{"n": 1}, {"n": 2, f"c{n}": value}])
    assert db.run("SELECT n FROM prices") == [(0,)]


@pytest.mark.parametrize(
    ("db", "column", "value"),
    [
        ("postgres", "SMALLINT", 40_000),
        ("postgres", "REAL", 1234567.89),
        ("postgres", "TEXT", "a\0b"),
        ("postgres", "INTEGER[]", [1, 2.6]),
        ("postgres", "TIMESTAMP(0)", "2026-11-02 23:30:00.6"),
        ("mariadb", "TINYINT", 1000),
        ("mariadb", "INT UNSIGNED", -1),
        ("mariadb", "FLOAT", 16_777_217),
        ("mariadb", "DOUBLE(6,2)", 1.005),
        ("mariadb", "DOUBLE", float("inf")),
        ("mariadb", "DATETIME", "2026-11-02 23:30:00.6"),
        ("sqlite", "NUMERIC", LONG),
        ("sqlite", "STRING", "007"),
    ],
    indirect=["db"],
)
def test_a_databases_own_limits_are_refusals(db, column, value):
    with pytest.raises(TidewheelError, match=r"Row 1 .* for 'c0', which takes"):
        load(table_of(db, [column]), [(1, value)])


@only("postgres")
def test_postgres_own_types_are_loaded(db):
    db.run("CREATE DOMAIN cents AS NUMERIC(6, 2); CREATE TYPE mood AS ENUM ('ok')")
    kinds = ["UUID", "INTERVAL", "INET", "mood", "cents", "INTEGER[]", "TEXT[]", "DATE", "REAL"]
    row = [
        UUID(ID),
        timedelta(hours=-1),
        "10.0.0.1",
        "ok",
        2.5,
        np.array([1, 2]),
        "['a,b', None]",
        "infinity",
        0.1,
    ]
    task = load(table_of(db, kinds), [(1, *row)])
    expected = f'(1,{ID},-01:00:00,10.0.0.1,ok,2.50,"{{1,2}}","{{""a,b"",NULL}}",infinity,0.1)'
    assert db.run("SELECT replace(prices::text, '\"-1 days +23:00:00\"', '-01:00:00') FROM prices") == [
        (expected,)
    ]
    with pytest.raises(TidewheelError, match="'c4', which takes a number rounded to 2"):
        load(task, [{"c4": 2.555}])


def test_what_our_own_writers_wrote_loads(db):
    row = {int: 2**62, float: -1e-7, Decimal: LONG, bool: True, str: "=a\r\nb", date: MONDAY, datetime: LATE}
    row[dict] = {"a": [True, None, "é"]}
    records = [
        {"n": n, **{f"c{n}": value for n, value in enumerate(values)}}
        for n, values in enumerate([row.values(), [None] * len(row)])
    ]
    for name, write in [("a.csv", "write_csv"), ("a.jsonl", "write_jsonl"), ("a.parquet", "write_parquet")]:
        source = tw.LocalTarget(name)
        tuple_free = [{**record, "c7": record["c7"] and json.dumps(record["c7"])} for record in records]
        getattr(source, write)(tuple_free if "parquet" in name else records)
        table_of(db, row, input=lambda self, source=source: source).run()
        for n, (kind, value) in enumerate(row.items()):
            assert read_back(db, kind, f"c{n}") == [value, None], (name, kind)


def test_tables_of_every_library_load_alike(db):
    pl, pa, duckdb = map(pytest.importorskip, ["polars", "pyarrow", "duckdb"])
    row = {int: 7, float: 0.1, Decimal: LONG, bool: True, str: "é", date: MONDAY, datetime: LATE}
    table = pa.table({"n": [0, 1], **{f"C{n}": [value, None] for n, value in enumerate(row.values())}})
    in_utc = pa.array([LATE.replace(tzinfo=TOKYO), None], pa.timestamp("ns", "UTC"))
    zoned = table.set_column(7, "C6", in_utc).set_column(5, "C4", table["C4"].dictionary_encode())
    frame = table.to_pandas()
    task = table_of(db, row)
    for rows in [
        *(table, zoned, table.to_reader(), iter(table.to_batches(1)), duckdb.from_arrow(table)),
        *(pl.from_arrow(zoned), pl.from_arrow(table).lazy()),
        *(frame, frame.convert_dtypes(), frame.set_index("n"), [frame[:1], pd.DataFrame(), frame[1:]]),
        *(frame.to_dict("records"), frame.itertuples(index=False), (r for _, r in frame.iterrows())),
    ]:
        load(task, rows)
        stored = db.run("SELECT * FROM prices ORDER BY n")
        assert [list(map(_typed, row, each[1:])) for each in stored] == [list(row.values()), [None] * 7], rows
    too_fine = pa.array([None, 1], pa.timestamp("ns"))
    with pytest.raises(TidewheelError, match=r"Row 4 .* 'c6', which takes nothing finer"):
        load(task, [table, pl.from_arrow(table.set_column(7, "C6", too_fine))])


def test_times_that_the_clocks_repeat(db):
    task = table_of(db, [datetime], timezone="Europe/Paris")
    twice = [(0, "2026-10-25T00:30:00Z"), (1, "2026-10-25T01:30:00Z")]
    if db.kind == "mariadb":
        with pytest.raises(TidewheelError, match=r"Row 2 .* no time zone"):
            load(task, twice)
    else:
        load(task, twice)
        assert db.run("SELECT count(DISTINCT c0) FROM prices") == [(2,)]
    if db.kind == "postgres":
        for text in ("2026-10-25 02:30:00", "2026-03-29 02:30:00"):
            with pytest.raises(TidewheelError, match="skip or repeat"):
                load(task, [(0, text)])


def test_a_days_times_lie_in_its_partition_however_they_are_given(db):
    task = loader(db, columns={"at": datetime}, partition="at")(MONDAY)
    load(task, [(LATE,), ("2026-11-01T15:00:00Z",), (datetime(2026, 11, 2, 14, 59, tzinfo=UTC),)])
    assert task.output().fingerprint().startswith("!3 rows")


@pytest.mark.parametrize("value", [MONDAY, LATE, LATE.replace(tzinfo=UTC), "2026-11-02T23:30"])
def test_a_partition_finds_the_time_that_it_names(db, value):
    task = loader(db, columns={"at": datetime, "n": int}, partition={"at": value})(MONDAY)
    assert load(task, [{"n": 1}, {"n": 2, "at": value}]).output().fingerprint().startswith("!2 rows")


@only("mariadb")
def test_a_mysql_timestamp_is_an_instant(db):
    load(table_of(db, ["TIMESTAMP NULL"], url=f"{db.url}?init_command=SET time_zone='-05:00'"), [(1, LATE)])
    assert db.run("SELECT unix_timestamp(c0) FROM prices") == [(LATE.replace(tzinfo=TOKYO).timestamp(),)]


@only("mariadb")
@pytest.mark.parametrize("mode", ["", "NO_BACKSLASH_ESCAPES,EMPTY_STRING_IS_NULL"])
def test_mysql_is_strict_whatever_its_mode(db, mode):
    kinds = ["TINYTEXT", "ENUM('a')", "TEXT CHARACTER SET latin1"]
    task = table_of(db, kinds, url=f"{db.url}?init_command=SET sql_mode='{mode}'")
    load(task, [(0, "\\'\\", "a", "")])
    for column, value in [("c0", "x" * 300), ("c1", "b"), ("c2", "🌊")]:
        with pytest.raises(StoreError, match=f"Row 3 was refused.*{column}"):
            load(task, [{"n": 1}, {"n": 2}, {"n": 3, column: value}, {"n": 4}])
    assert db.run("SELECT * FROM prices") == [(0, "\\'\\", "a", "")]


def test_a_csv_file_loads_as_its_rows_do_one_at_a_time(db, tmp_path, monkeypatch):
    """The shortcuts for whole blocks and columns against the rules themselves."""
    monkeypatch.setattr("tidewheel._io.csv._BLOCK", 40)
    spellings = {
        int: ["1", "-20", "", "007", " 3", '"4"', "5.0", "+6"],
        float: ["0.1", "-2", "", "1e3", "0.30000000000000004", "nan"],
        "DECIMAL(6,2)": ["1.5", "-0.25", "", "1.500", "-0"],
        bool: ["True", "f", "", "1", "no"],
        str: [
            "tea",
            '"a,""b"""',
            "",
            '""',
            "\\.",
            " pad ",
            "'=x",
            "é\u00a0",
            '"two\r\nlines"',
            "a;'=b",
            '5" x',
            "\\N",
        ],
        date: ["2026-11-02", "2026-12-31", "", "2028-02-29", "2026/1/2"],
        datetime: ["2026-11-02 23:30:00+09:00", "2026-11-02T01:02:03.5Z", "", "2026-11-02 23:30:00"],
    }
    rng = random.Random(5)
    lines = [
        ",".join(
            [str(n), *(rng.choice(ways if rng.random() < 0.15 else ways[:3]) for ways in spellings.values())]
        )
        + rng.choice(["\n"] * 9 + ["\r\n", "\n,,,,,,,\n"])
        for n in range(400)
    ]
    (tmp_path / "a.csv").write_bytes(("n,c0,c1,c2,c3,c4,c5,c6\n" + "".join(lines)).encode())
    source = tw.LocalTarget("a.csv")
    table_of(db, spellings, input=lambda self: source).run()
    monkeypatch.setattr("tidewheel.stores.sql.cells.Cells._at_once", lambda *_: None)
    slowly = table_of(db, spellings, table="slowly", input=lambda self: source)
    load(slowly, list(slowly.rows()))
    assert db.lines() == db.lines("slowly") and db.count() == 400


@pytest.mark.parametrize(
    ("price", "problem"), [("2.6", " for the table 'prices' has '2.6' for 'price'"), ("-1", " was refused")]
)
def test_an_error_names_the_file_row_and_column(db, tmp_path, price, problem):
    db.run("CREATE TABLE prices (day DATE, item TEXT, price INTEGER CHECK (price > -1))")
    lines = ["Item,PRICE\n", '"two\nlines",1\n', *[f"{'tea' * 30},1\n"] * 3000]
    lines[2500] = f"jam,{price}\n"
    (tmp_path / "a.csv").write_text("".join(lines))
    with pytest.raises(TidewheelError, match=re.escape(f"a.csv (line 2502){problem}")) as caught:
        loader(db, input=lambda self: tw.LocalTarget("a.csv"))(MONDAY).run()
    assert "Row 2500 of" in str(caught.value) and "price" in str(caught.value)
    assert db.count() == 0


@pytest.mark.parametrize("filler", [0, 9000])  # a long file goes to PostgreSQL as it is spelled
@pytest.mark.parametrize("keep", [False, True])
def test_an_empty_csv_cell_is_null_unless_it_is_quoted(db, tmp_path, filler, keep):
    db.run("CREATE TABLE prices (n INTEGER, item TEXT, required TEXT NOT NULL)")
    (tmp_path / "a.csv").write_text("n,item,required\n" + "0,filler,filler\n" * filler + '1,,\n2,"",""\n')
    source = {"input": lambda self: tw.LocalTarget("a.csv"), "keep_empty_text": keep}
    loader(db, columns=(), partition={}, **source)(MONDAY).run()
    assert db.run("SELECT * FROM prices WHERE n > 0 ORDER BY n") == [
        (1, "" if keep else None, ""),
        (2, "", ""),
    ]


@only("sqlite")
def test_a_gap_stays_one_through_write_csv_and_a_filter(db):
    def rows(self):
        return (row for row in tw.CopyToTable.rows(self) if row["item"].lower() != "jam")

    tw.LocalTarget("a.csv").write_csv([[None, None], ["jam", 1], [None, 2]], ["item", "price"])
    loader(db, input=lambda self: tw.LocalTarget("a.csv"), rows=rows)(MONDAY).run()
    assert db.lines() == ["2026-11-02 None 2", "2026-11-02 None None"]
