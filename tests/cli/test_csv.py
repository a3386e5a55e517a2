import bz2
import csv
import gzip
import io
import math

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import beam_tfrecord as bt
from tests.cli.files import column, rows, write

CLEAN = 'id,name,price,day,ok\n1,Ann,1234.5,2024-01-02,true\n2,"Bo, é",0.25,2024-03-14,false\n'
ROWS = [
    {"id": 1, "name": b"Ann", "price": 1234.5, "day": b"2024-01-02", "ok": 1},
    {"id": 2, "name": "Bo, é".encode(), "price": 0.25, "day": b"2024-03-14", "ok": 0},
]
HEADER, FIRST, SECOND = CLEAN.splitlines(keepends=True)


def respelled(delimiter=",", changes=(), **dialect):
    text = io.StringIO()
    cells = [
        [dict(changes).get(cell, cell) for cell in row] for row in csv.reader(CLEAN.splitlines())
    ]
    csv.writer(text, delimiter=delimiter, **dialect).writerows(cells)
    return text.getvalue()


def dated(first, second):
    return respelled(changes={"2024-01-02": first, "2024-03-14": second})


def one_column(*cells, delimiter=","):
    lines = [f'{n}{delimiter}"{cell}"\n' for n, cell in enumerate(cells)]
    return write("a.csv", f"n{delimiter}v\n" + "".join(lines))


SAME = {
    "clean": CLEAN,
    "byte-order mark": "\ufeff" + CLEAN,
    "CRLF": CLEAN.replace("\n", "\r\n"),
    "CR": CLEAN.replace("\n", "\r"),
    "no last line end": CLEAN[:-1],
    "semicolons": respelled(";"),
    "tabs": respelled("\t"),
    "bars": respelled("|"),
    "all quoted": respelled(quoting=csv.QUOTE_ALL),
    "Excel's sep line": "sep=;\n" + respelled(";"),
    "empty rows": "\n" + HEADER + "\n  \n" + FIRST + ",,,,\n" + SECOND + "\n\n",
    "spaces after commas": CLEAN.replace(",", ", ").replace(",  é", ", é"),
    "spaces around names and numbers": respelled(changes={"id": " id ", "0.25": " 0.25 "}),
    "trailing delimiter": CLEAN.replace("\n", ",\n"),
    "trailing delimiter below the header": HEADER + (FIRST + SECOND).replace("\n", ",\n"),
    "capital booleans": respelled(changes={"true": "TRUE", "false": "False"}),
    "exponents": respelled(changes={"1234.5": "1.2345E+03"}),
    "full-width digits": respelled(changes={"1234.5": "１２３４．５", "2": "２"}),
    "a true minus sign": respelled(changes={"0.25": "2.5e−1"}),
    "decimal commas": respelled(";", {"1234.5": "1.234,5", "0.25": "0,25"}),
    "thousands commas": respelled(changes={"1234.5": "1,234.5"}),
    "day first": dated("02/01/2024", "14/03/2024"),
    "month first": dated("1/2/2024", "3/14/2024"),
    "dotted dates": dated("02.01.2024", "14.03.2024"),
    "month names": dated("2 Jan 2024", "14 Mar 2024"),
    "gzip": gzip.compress(CLEAN.encode()),
    "bzip2": bz2.compress(CLEAN.encode()),
}


@pytest.mark.parametrize("name", ["a.csv", "part-00000"])
@pytest.mark.parametrize("variant", SAME)
def test_a_file_as_people_save_it_gives_the_clean_result(variant, name):
    file_format = "csv" if variant == "empty rows" else None
    assert rows(write(name, SAME[variant]), file_format=file_format) == ROWS


AMBIGUOUS = {
    "title": ("Sales\n\n" + CLEAN, "line 1 .* title. Pass --skip-rows 2", {"skip_rows": 2}),
    "padded title": ("Sales,,,,\n" + CLEAN, "--skip-rows 1", {"skip_rows": 1}),
    "no header": (FIRST + SECOND, "may be data. Pass --names", {"names": HEADER[:-1].split(",")}),
    "total": (CLEAN + ",Total,1234.75,,\n", "line 4.* --skip-footer 1", {"skip_footer": 1}),
    "footer": (CLEAN + "(2 rows)\n", "line 4: expected 5 cells, found 1", {"skip_footer": 1}),
    "cp1252": (CLEAN.encode("cp1252"), "line 3.* --encoding", {"encoding": "cp1252"}),
    "UTF-16": (CLEAN.encode("utf-16"), "--encoding", {"encoding": "utf-16"}),
    "decimal comma among commas": (
        respelled(changes={"1234.5": "1234,5", "0.25": "0,25"}),
        "line 2: column 'price' holds '1234,5'.* --decimal",
        {"decimal": ","},
    ),
}


@pytest.mark.parametrize("variant", AMBIGUOUS)
def test_an_ambiguous_file_is_refused_with_the_flag_that_settles_it(variant):
    content, message, flags = AMBIGUOUS[variant]
    with pytest.raises(ValueError, match=message):
        rows(write("a.csv", content))
    assert rows("a.csv", **flags) == ROWS


def test_only_numbers_are_respelled_in_ascii():
    assert column("v", one_column("−0.5", "1", "－２")) == [-0.5, 1, -2]
    for texts in (["a−b", "２ ｍ", "−1"], ["００７", "１"], ["2²", "x"]):
        assert column("v", one_column(*texts)) == [text.encode() for text in texts]


def test_a_day_and_month_that_could_swap_need_a_format():
    with pytest.raises(ValueError, match="--date-format %d/%m/%Y or --date-format %m/%d/%Y"):
        rows(one_column("01/02/2024"))
    assert column("v", "a.csv", date_format="%m/%d/%Y") == [b"2024-01-02"]
    assert column("v", "a.csv", date_format="%d/%m/%Y", types={"v": "date"}) == [19754]
    assert column("v", "a.csv", types={"v": "text"}) == [b"01/02/2024"]


def test_a_spreadsheets_day_numbers_are_noted_and_read_on_request():
    write("a.csv", "day,count\n45293,45293\n")
    assert "--date-format serial" in bt.TabularFiles("a.csv").notes[0]
    assert rows("a.csv", date_format="serial") == [{"day": b"2024-01-02", "count": 45293}]


@pytest.mark.parametrize(
    ("cell", "delimiter", "point", "comma"),
    [("1,250", ",", 1250, 1.25), ("1.250", ";", 1.25, 1250)],
)
def test_a_separator_before_three_digits_needs_the_decimal_sign(cell, delimiter, point, comma):
    with pytest.raises(ValueError, match="--decimal"):
        rows(one_column(cell, delimiter=delimiter))
    assert column("v", "a.csv", decimal=".") == [point]
    assert column("v", "a.csv", decimal=",") == [comma]


@pytest.mark.parametrize(
    "cells",
    [
        ["1", "007"],
        ["1.5", "01.5"],
        ["+4915112345678"],
        ["9223372036854775808"],
        ["123456789012345678901234567890"],
        ["0x10", "0x11"],
        ["NA", "US"],
        ["nan", "inf", "Ann"],
        ["192.168.100.200"],
        [" padded ", "", "a\r\nb"],
        ["\ufeffmark"],
        ["$5", "$6.50"],
        ["31/02/2024"],
    ],
)
def test_text_that_a_number_would_change_stays_as_written(cells):
    assert column("v", one_column(*cells)) == [cell.encode() for cell in cells]


def test_integers_are_exact_up_to_int64():
    values = [2**63 - 1, -(2**63), 2**53 + 1, 0, 5]
    assert column("v", one_column(*values[:-1], "+5")) == values


def test_markers_among_numbers_are_missing_values():
    values = column("v", one_column("1.5", "n/a", "", "NULL", "-inf", "NaN"))
    assert values[:5] == [1.5, None, None, None, -math.inf] and math.isnan(values[5])


@pytest.mark.parametrize(
    ("cells", "message"),
    [
        (["1", "2", "#DIV/0!"], "line 4: column 'v' holds '#DIV/0!', among numbers. Pass --null"),
        (["1.5", "9007199254740993"], "line 3.* too long for a float"),
        (["1.5", "1e999"], "line 3: column 'v' holds '1e999'"),
        (["0.5", "16777217"], "line 3.* float32 cannot hold"),
    ],
)
def test_a_cell_that_would_change_is_refused_with_its_line(cells, message):
    with pytest.raises(ValueError, match=message):
        rows(one_column(*cells))


def test_a_null_marker_counts_in_quotes_too():
    assert column("v", one_column("1", "2", "?"), null=["?"]) == [1, 2, None]


def test_a_stated_type_reads_what_fits_and_refuses_the_rest():
    assert column("v", one_column("007", "12.0"), types={"v": "int"}) == [7, 12]
    for cell in ["1.5", "0x10", "9223372036854775808"]:
        with pytest.raises(ValueError, match=f"line 3: column 'v' holds '{cell}'"):
            rows(one_column("1", cell), types={"v": "int"})


@pytest.mark.parametrize(("late", "first"), [("1.5", 1.0), ("007", b"1")])
def test_a_type_that_changes_late_holds_for_the_whole_column(small_runs, late, first):
    found = column("v", one_column(*["1"] * 500, late))
    assert found[0] == first and type(found[0]) is type(first)
    with pytest.raises(ValueError, match=f"line 502: column 'v' holds '{late}'"):
        rows("a.csv", sample=100)


def test_a_sample_does_not_settle_what_it_has_not_seen(small_runs):
    assert column("v", one_column(*[""] * 500, "5"), sample=100)[-1] == 5
    with pytest.raises(ValueError, match="line 502"):
        rows(one_column(*["1"] * 500, "1,234"), sample=100)


@pytest.mark.parametrize(
    ("body", "message"),
    [
        ('1,"open\n2,b\n', "line 2: a quote opens in this row and never closes"),
        ('1,"open\n2,"b"\n3,c\n4,d\n', "line 2: text follows the closing quote"),
        ('1,"a\nb"\n2,b,c\n3,d\n', "line 4: expected 2 cells, found 3"),
        ("x,a\nn,v\n", "line 3: the header stands here again"),
    ],
)
def test_a_broken_row_is_refused_with_its_line(body, message):
    with pytest.raises(ValueError, match=message):
        rows(write("a.csv", "n,v\n" + body))


def test_other_ways_of_quoting_are_read_on_request():
    write("a.csv", 'n,v\n1,"a \\"b\\" \\\\"\n')
    assert column("v", "a.csv", quoting="backslash") == [b'a "b" \\']
    write("a.tsv", 'n\tv\n1\t"Hi" she said\n')
    assert column("v", "a.tsv", quoting="none") == [b'"Hi" she said']


def test_dead_letters_take_bad_rows_and_leave_the_others():
    damage = []
    write("a.csv", "n,v\n1,5\n2\n3,five\n4,6\n")
    assert column("v", "a.csv", damage) == [5, 6]
    assert [(one.offset, one.record, one.cause[:6]) for one in damage] == [
        (8, b"2", "line 3"),
        (10, b"3,five", "line 4"),
    ]


def test_files_may_differ_in_the_order_and_case_of_columns_but_not_in_the_set():
    write("in/a.csv", "id,name\n1,a\n")
    write("in/b.csv", "NAME;Id\nb;2\n")
    assert rows("in") == [{"id": 1, "name": b"a"}, {"id": 2, "name": b"b"}]
    write("in/c.csv", "id,other\n3,c\n")
    with pytest.raises(ValueError, match=r"differ in the column 'name'.* --columns"):
        rows("in")
    assert rows("in", columns=["ID"]) == [{"ID": 1}, {"ID": 2}, {"ID": 3}]


def test_a_cut_gzip_file_is_an_error():
    with pytest.raises(bt.CorruptFileError, match="truncated"):
        rows(write("a.csv.gz", gzip.compress(CLEAN.encode())[:-6]))


def test_a_row_past_the_limit_is_refused(small_runs, monkeypatch):
    monkeypatch.setattr("beam_tfrecord.tabular.rows.MAX_ROW_BYTES", 2000)
    with pytest.raises(ValueError, match="line 3: the row is longer than the limit"):
        rows(write("a.csv", 'n,v\n1,a\n2,"' + "x\n" * 5000), delimiter=",")


@settings(max_examples=8)
@given(
    st.lists(st.text('ab,"\r\n é', max_size=9), min_size=1, max_size=20), st.sampled_from("\n\r")
)
def test_pieces_give_each_row_once_whatever_the_quotes_hold(small_runs, cells, line_end):
    text = io.StringIO()
    writer = csv.writer(text, lineterminator=line_end, quoting=csv.QUOTE_NONNUMERIC)
    expected = (cells * 400)[:400]
    writer.writerows([("n", "v"), *enumerate(expected)])
    files = bt.TabularFiles(write("a.csv", text.getvalue()))
    assert len(list(files.pieces(files.files[0]))) > 2
    assert rows("a.csv") == [{"n": n, "v": cell.encode()} for n, cell in enumerate(expected)]
