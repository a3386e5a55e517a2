import json

import pytest

import beam_tfrecord as bt
from tests.cli.files import column, rows, write

CLEAN = '{"id": 1, "day": "2024-01-02", "tags": [1, 2]}\n{"id": 2, "day": "é", "tags": []}\n'
ROWS = [{"id": 1, "day": b"2024-01-02", "tags": [1, 2]}, {"id": 2, "day": "é".encode(), "tags": []}]
# Enough plain lines for the odd one to meet pyarrow's reader, and not Python's alone.
PLAIN = '{"v": 1}\n' * 100


@pytest.mark.parametrize("name", ["a.jsonl", "part-00000"])
@pytest.mark.parametrize(
    "content",
    [
        CLEAN,
        "\ufeff" + CLEAN,
        CLEAN.replace("\n", "\r\n"),
        CLEAN.replace("\n", "\r"),
        CLEAN.replace("\n", "\n\n \t\n  "),
        CLEAN[:-1],
    ],
)
def test_a_file_as_people_save_it_gives_the_clean_result(content, name):
    assert rows(write(name, content)) == ROWS


def test_text_stays_text_however_it_looks():
    line = {"day": "2024-01-02", "time": "2024-01-02 10:00:00", "zip": "007", "n": "12"}
    write("a.jsonl", (json.dumps(line) + "\n") * 100)
    assert rows("a.jsonl") == [{key: value.encode() for key, value in line.items()}] * 100
    assert rows("a.jsonl", types={"n": "int", "day": "date"}, columns=["n", "day"])[99] == {
        "n": 12,
        "day": 19724,
    }


def test_keys_and_fractions_that_come_late_are_kept():
    write("a.jsonl", '{"v": 1, "o": {"a": null}}\n' * 100 + '{"v": 1.5, "o": {"a": "x", "b": 2}}\n')
    found = rows("a.jsonl")
    assert found[0] == {"v": 1.0, "o.a": None, "o.b": None} and type(found[0]["v"]) is float
    assert found[100] == {"v": 1.5, "o.a": b"x", "o.b": 2}
    assert rows("a.jsonl", columns=["o"])[100] == {"o.a": b"x", "o.b": 2}


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ('{"v": "x"}', "'v' holds 'x', but elsewhere an integer. Pass --type v=text"),
        ('{"v": true}', "'v' holds True"),
        ('{"v": 18446744073709551615}', "no int64 can hold"),
        ('{"v": 1e999}', "too large"),
        ('{"v": 1, "v": 2}', "stands twice"),
        ('{"v": 1} {"v": 2}', "not valid JSON"),
        ('{"v": 1},', "not valid JSON"),
        ('{"v":', "not valid JSON"),
        ('{"w": "\\ud800"}', "surrogate"),
        ('{"w": [null, null, 1]}', "'w'"),
        ('{"w": ' + "[" * 5000 + "]" * 5000 + "}", "recursion|nested"),
        ("null", "expected a JSON object"),
        ('[{"v": 1}]', "jq -c"),
    ],
    ids=lambda text: text[:30],
)
@pytest.mark.parametrize("above", [1, 100])
def test_a_bad_line_is_refused_with_its_number_or_set_aside(line, message, above):
    write("a.jsonl", '{"v": 1}\n' * above + line + "\n" + PLAIN)
    with pytest.raises(ValueError, match=rf"a.jsonl, line {above + 1}: .*({message})"):
        rows("a.jsonl")
    damage = []
    assert column("v", "a.jsonl", damage) == [1] * (above + 100)
    assert [one.record for one in damage] == [line.encode()]


def test_half_a_surrogate_pair_is_not_stored_as_text():
    with pytest.raises(ValueError, match=r"line 101: .*surrogate"):
        rows(write("a.jsonl", '{"w": "a"}\n' * 100 + '{"w": "\\udc00"}\n'))


def test_an_object_used_as_a_map_is_refused():
    write("a.jsonl", "".join(f'{{"m": {{"k{n}": 1}}}}\n' for n in range(1500)))
    with pytest.raises(ValueError, match="line 1001: 'm' brings more than 1000 different keys"):
        rows("a.jsonl")


def test_a_file_that_starts_with_null_does_not_crash():
    with pytest.raises(ValueError, match="line 1"):
        rows(write("a.jsonl", "null\n" + PLAIN))


@pytest.mark.parametrize("lines", [["9007199254740993", "0.5"], ["0.5", "9007199254740993"]])
def test_a_long_integer_among_fractions_is_refused(lines):
    write("a.jsonl", "".join(f'{{"v": {number}}}\n' * 50 for number in lines))
    with pytest.raises(ValueError, match="too long for a float"):
        rows("a.jsonl")


def test_any_value_can_be_kept_as_its_text():
    write(
        "a.jsonl", '{"v": 1.10}\n{"v": "x"}\n{"v": {"a": [1]}}\n{"v": 18446744073709551616}\n{}\n'
    )
    assert column("v", "a.jsonl", types={"v": "text"}) == [
        b"1.10",
        b"x",
        b'{"a": [1]}',
        b"18446744073709551616",
        None,
    ]


def test_a_key_that_is_left_out_may_hold_anything():
    write("a.jsonl", '{"v": 1, "w": 1}\n{"v": 2, "w": "x"}\n' * 50)
    assert rows("a.jsonl", columns=["v"]) == [{"v": 1}, {"v": 2}] * 50


def test_a_key_outside_the_sample_is_never_dropped(small_runs):
    write("a.jsonl", PLAIN * 3 + '{"v": 1, "late": 2}\n')
    with pytest.raises(ValueError, match="line 301: 'late' is not in the --sample"):
        rows("a.jsonl", sample=100)


def test_pieces_give_each_line_once(small_runs):
    files = bt.TabularFiles(write("a.jsonl", "".join(f'{{"v": {n}}}\r\n' for n in range(500))))
    assert len(list(files.pieces(files.files[0]))) > 2
    assert column("v", "a.jsonl") == list(range(500))
