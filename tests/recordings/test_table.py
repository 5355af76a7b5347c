import gzip
from contextlib import suppress
from datetime import UTC, date
from zoneinfo import ZoneInfo

import numpy as np
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st

from gateway.errors import HerdgateError
from gateway.recordings.table import COW_ALIASES, Table
from gateway.recordings.times import format_time

BERLIN = ZoneInfo("Europe/Berlin")
CLEAN = "cow,start,steps\nBò 12,2024-05-23 14:00,1200.5\n7,2024-05-03 15:00,\n"


@pytest.fixture(scope="module")
def table_of(tmp_path_factory):
    path = tmp_path_factory.mktemp("table") / "rows.csv"

    def table_of(text, required=("start",)):
        path.write_bytes(text if isinstance(text, bytes) else text.encode())
        columns = {"cow": COW_ALIASES, "start": ("start time", "time", "date"), "steps": ()}
        return Table(path, columns, required)

    return table_of


def read(table, zone=UTC, chars=None):
    return [
        (cow, format_time(start, UTC), None if np.isnan(steps) else steps)
        for block in table.blocks(chars)
        for cow, start, steps in zip(
            block.text("cow"), block.times("start", zone), block.numbers("steps"), strict=True
        )
    ]


@pytest.mark.parametrize("chars", [None, 1])
@pytest.mark.parametrize(
    "text",
    [
        CLEAN,
        "\ufeff" + CLEAN.replace("\n", "\r\n"),
        CLEAN.replace("\n", "\r").rstrip(),
        CLEAN.replace(",", "\t"),
        CLEAN.replace(",", "\t").encode("utf-16"),
        CLEAN.encode("cp1252"),
        gzip.compress(CLEAN.encode(), mtime=0),
        CLEAN.replace(",", " , "),
        "sep=;\n" + CLEAN.replace(",", ";").replace("1200.5", "1.200,5"),
        "Cow\nExported,today\n\n" + CLEAN.replace("\n7", "\n,,\n  \n# a remark\n7") + "Total,,1\n",
        CLEAN.replace("cow,start,steps", "Animal ID,START_TIME,Steps (count)\n-,yyyy-mm-dd,count"),
        CLEAN.replace("\n7", "\ncow,start,steps\n7.0").replace("15:00,", "15:00,n/a"),
        CLEAN.replace("Bò 12", '"Bo\u0300\n12"').replace("1200.5", '"1,200.5"'),
        CLEAN.replace("2024-05-23", "23/05/2024").replace("2024-05-03", "03/05/2024"),
        CLEAN.replace("2024-05-23", "05/23/24").replace("2024-05-03", "5/3/24"),
        CLEAN.replace("2024-05-03", "3 May 2024"),
        "cow,steps,date,hour\nBò 12,1200.5,2024-05-23,14\n7,,2024-05-03,15\n",
        "cow,steps,date,time\nBò 12,1200.5,2024-05-23,1400\n7,,2024-05-03,1500\n",
        CLEAN.replace("\n7", "\n7E+00"),
        CLEAN.replace("14:00", "2:00\u202fPM"),
        'note,steps,date,time,cow\n5" tag,1200.5,23.5.2024,14:00,Bò 12\n,,3.5.2024,15:00,7\n',
    ],
)
def test_a_table_as_people_save_it_reads_like_a_clean_one(table_of, text, chars):
    assert read(table_of(text), chars=chars) == [
        ("Bò 12", "2024-05-23T14:00:00Z", 1200.5),
        ("7", "2024-05-03T15:00:00Z", None),
    ]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "is empty"),
        ("cow,steps\n1,2\n", "no column for start"),
        ("a,b\n1,2\n", r"no column for start\. "),
        ("start,Start\n", "columns 1 and 2 could both be start"),
        ("start\n\n05/05/2024\n01/02/2024\n", "line 4: start '01/02/2024' could be 2024-02-01 or"),
        ("start\n13/01/2024\n01/13/2024\n", "line 3: start '01/13/2024'"),
        ('cow,start\n"a\nb",2024-01-01\nc,soon\n', "line 4: start 'soon' is not a date"),
        ("cow,start\nc,\n", "line 2: start is empty"),
        ("start\n10:00\n", "has no date"),
        ("start,steps\n2024-01-01,12,5\n", "line 2: there are more cells"),
        ("start;steps\n2024-01-01;1.085\n", "line 2: steps '1.085' could be a fraction"),
        ("start,steps\n2024-01-01,inf\n", "line 2: steps 'inf' is not a number"),
        ('cow,start\n"a,2024-01-01\nb,2024-01-01\n', "line 2: a quote is never closed"),
        (b"\x1f\x8b\x08\0", "damaged or cut short"),
        (b"PK\3\4", "is not a table"),
        (b"PAR1", "is not a table"),
        pytest.param(
            "cow,start\n" + "a,2024-01-01\n" * 500 + "b" * 70_000 + ",2024-01-01\n",
            "a line of over",
            id="long line among the rows",
        ),
        pytest.param("start\n" + "9" * 100_000, "a line of over", id="long line"),
    ],
)
def test_refusals_name_their_cause(table_of, text, message):
    with pytest.raises(HerdgateError, match=message):
        read(table_of(text))


def test_a_late_row_settles_the_order_of_day_and_month(table_of):
    table = table_of("start\n" + "01/02/2024\n" * 30_000 + "02/13/2024\n")
    assert next(table.blocks(100)).dates("start")[0] == date(2024, 1, 2)


def test_other_cells_settle_whether_a_mark_is_decimal(table_of):
    for other, value in (("0,5", 1085), ("0.5", 1.085)):
        assert read(table_of(f"start;steps\n2024-01-01;1.085\n2024-01-02;{other}\n"))[0][2] == value


@pytest.mark.parametrize("chars", [None, 1])
@pytest.mark.parametrize("step", [15, 60])
def test_the_hour_that_comes_twice_is_told_by_each_cows_order(table_of, step, chars):
    times = (1_729_985_400 + 1800 + 60 * np.arange(-60, 180, step)).tolist()
    rows = [f"{cow},{format_time(time, BERLIN)[:19]}\n" for time in times for cow in "ab"]
    found = read(table_of("cow,start\n" + "".join(rows)), BERLIN, chars)
    assert [start for cow, start, _ in found if cow == "b"] == [format_time(t, UTC) for t in times]


def test_a_list_of_names_alone_keeps_every_name(table_of):
    table = table_of("My herd\nCow\nG\n#12\n'=1+1\n007\n", required=["cow"])
    assert next(table.blocks()).text("cow") == ["G", "#12", "=1+1", "007"]


@given(st.text('01-/.,;: \n"\0xé', max_size=60))
def test_any_rows_are_read_or_refused(table_of, text):
    with suppress(HerdgateError):
        assert len(read(table_of("cow,start,steps\n" + text))) <= text.count("\n") + 1


@given(st.text("abñòéüßÆ", min_size=1, max_size=6), st.sampled_from(["utf-8", "utf-16", "cp1252"]))
def test_a_short_name_survives_its_encoding(table_of, name, encoding):
    table = table_of(f"cow\r\nB{name} 1\r\n".encode(encoding), ["cow"])
    assert next(table.blocks()).text("cow") == [f"B{name} 1"]


@pytest.mark.parametrize("blank", [" ", "\t", "\xa0"])
@pytest.mark.parametrize(
    "row",
    [
        "_a b,2024-05-03 15:00,1",
        "a b,_2024-05-03 15:00,1",
        "a b,2024-05-03 15:00_,1",
        "a b,2024-05-03 15:00,1_",
    ],
)
def test_a_single_blank_at_the_edge_of_any_cell_is_trimmed(table_of, row, blank):
    (block,) = table_of(f"cow,start,steps\n{row.replace('_', blank)}\n").blocks()
    assert block.cells.rows() == [(2, "a b", "2024-05-03 15:00", "1")]


def test_a_frame_that_is_read_in_parts_keeps_its_rows_and_their_numbers(tmp_path, monkeypatch):
    monkeypatch.setattr("gateway.recordings.table.FRAME_ROWS", 4)
    steps = [1, 2, None, 4, None, None, None, None, 9, 10]
    pl.DataFrame({"steps": steps}).write_parquet(path := tmp_path / "a.parquet", row_group_size=3)
    blocks = list(Table(path, {"steps": ()}).blocks(40))
    assert [line for block in blocks for line in block.lines] == [1, 2, 4, 9, 10]
    assert [value for block in blocks for value in block.numbers("steps")] == [1, 2, 4, 9, 10]
