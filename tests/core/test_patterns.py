import pytest

from beam_tfrecord import SequenceFileWriter, match_files


@pytest.fixture
def tree(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    names = "d/a d/b d/_SUCCESS d/.a.crc d/sub/c d/sub/index d/_temporary/0/e d/.tmp/f"
    names += " d/beam-temp-x/f _in/g x[1]/h"
    for name in names.split():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_bytes(b"data")
    (tmp_path / "d/map").mkdir()
    for name in ("data", "index"):
        SequenceFileWriter(tmp_path / "d/map" / name, "Text", "LongWritable").close()


EVERYTHING = ["d/a", "d/b", "d/map/data", "d/sub/c", "d/sub/index"]


@pytest.mark.parametrize(
    ("pattern", "expected"),
    [
        ("d", EVERYTHING),
        ("d/", EVERYTHING),
        ("d/*", EVERYTHING),
        ("d/**", EVERYTHING),
        ("d/*/*", ["d/map/data", "d/sub/c", "d/sub/index"]),
        ("d/**c", ["d/sub/c"]),
        ("**/[ac]", ["d/a", "d/sub/c"]),
        ("d/**/[!b]", ["d/a", "d/sub/c"]),
        ("d/[ab]", ["d/a", "d/b"]),
        (["d/b", "./d/b", "d/?"], ["d/b", "d/a"]),
        ("_in", ["_in/g"]),
        ("./_in/*", ["./_in/g"]),
        ("d/_SUCCESS", ["d/_SUCCESS"]),
        ("d/**/_*", ["d/_SUCCESS", "d/_temporary/0/e"]),
        ("d/map/index", ["d/map/index"]),
        ("x[1]", ["x[1]/h"]),
    ],
    ids=str,
)
def test_patterns_match_data_files_once_and_in_order(tree, pattern, expected):
    assert [file.path for file in match_files(pattern)] == expected


@pytest.mark.parametrize("pattern", ["nothing*", ["d", "typo"], []], ids=str)
def test_a_pattern_with_no_match_is_an_error(tree, pattern):
    with pytest.raises(FileNotFoundError, match="No files found based on the file pattern"):
        match_files(pattern)


def test_links_to_folders_double_nothing(tree, tmp_path):
    (tmp_path / "d/z-latest").symlink_to("sub")
    (tmp_path / "d/sub/up").symlink_to("..")
    assert [file.path for file in match_files("d")] == EVERYTHING
    assert len(match_files("d/*/c")) == 1
