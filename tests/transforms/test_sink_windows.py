import apache_beam as beam
import pytest
from apache_beam.testing import test_stream
from apache_beam.testing.util import assert_that, equal_to
from apache_beam.transforms import trigger
from apache_beam.transforms.window import FixedWindows, GlobalWindows, Sessions, TimestampedValue

from beam_tfrecord import Batch, Unbatch, WriteToTFRecord
from beam_tfrecord.sharding.storage import LocalStorage
from tests.support import RUNNERS, pipeline
from tests.transforms.test_sink import everything, shards

MINUTES = FixedWindows(60)


def stream():
    return (
        test_stream.TestStream()
        .add_elements([TimestampedValue(b"a", 1), TimestampedValue(b"b", 2)])
        .advance_watermark_to(61)
        .add_elements([TimestampedValue(b"c", 70), TimestampedValue(b"late", 3)])
        .advance_watermark_to(130)
        .add_elements([TimestampedValue(b"later", 4)])
        .advance_watermark_to(140)
        .advance_watermark_to_infinity()
    )


def _check_window(path, window=beam.DoFn.WindowParam):
    assert str(window) in path


def streaming():
    return pipeline("BundleBasedDirectRunner", "--streaming")


@pytest.mark.parametrize(
    ("windows", "lateness", "keywords"),
    [(MINUTES, 600, {}), (GlobalWindows(), 0, {"triggering_frequency": 60})],
)
def test_each_window_and_late_pane_has_its_own_files(tmp_path, windows, lateness, keywords):
    with streaming() as p:
        records = p | stream() | beam.WindowInto(windows, allowed_lateness=lateness)
        paths = records | WriteToTFRecord(tmp_path / "x", file_name_suffix=".gz", **keywords)
        paths | beam.Map(_check_window)
    assert {name: sorted(records) for name, records in shards(tmp_path).items()} == {
        "x-[0.0, 60.0)-00000-of-00001.gz": [b"a", b"b"],
        "x-[0.0, 60.0)-00000-of-00001-pane-1.gz": [b"late"],
        "x-[0.0, 60.0)-00000-of-00001-pane-2.gz": [b"later"],
        "x-[60.0, 120.0)-00000-of-00001.gz": [b"c"],
    }


@pytest.mark.parametrize(
    "keywords",
    [
        {"num_shards": 40, "shuffle": True},
        {"max_records_per_shard": 1},
        {"shuffle": True},
        {"destination": len},
    ],
    ids=str,
)
def test_early_and_late_firings_lose_nothing_in_any_mode(tmp_path, keywords):
    eager = beam.WindowInto(
        MINUTES,
        trigger=trigger.AfterWatermark(early=trigger.AfterCount(1), late=trigger.AfterCount(1)),
        accumulation_mode=trigger.AccumulationMode.DISCARDING,
        allowed_lateness=600,
    )
    with streaming() as p:
        p | stream() | eager | WriteToTFRecord(tmp_path / "x", **keywords)
    assert everything(tmp_path) == [b"a", b"b", b"c", b"late", b"later"]


@pytest.mark.parametrize(
    ("windowing", "keywords", "phrase"),
    [
        ({"windowfn": GlobalWindows()}, {}, "triggering_frequency"),
        ({"windowfn": MINUTES}, {"shard_name_template": "-SS"}, "must name the window"),
        (
            {
                "windowfn": MINUTES,
                "trigger": trigger.Repeatedly(trigger.AfterCount(1)),
                "accumulation_mode": trigger.AccumulationMode.ACCUMULATING,
            },
            {},
            "accumulating",
        ),
    ],
)
def test_streams_that_would_lose_or_double_records_are_refused(windowing, keywords, phrase):
    records = streaming() | stream() | beam.WindowInto(**windowing)
    with pytest.raises(ValueError, match=phrase):
        records | WriteToTFRecord("x", **keywords)


@pytest.mark.parametrize("runner", RUNNERS)
@pytest.mark.parametrize(
    ("windows", "template", "expected"),
    [
        (MINUTES, None, {"x-00000-of-00001": [b"1", b"2", b"70"]}),
        (Sessions(5), "-W-S", {"x-[1.0, 7.0)-0": [b"1", b"2"], "x-[70.0, 75.0)-0": [b"70"]}),
        (
            MINUTES,
            "/V/S",
            {
                "x/[1970-01-01T00-00-00, 1970-01-01T00-01-00)/0": [b"1", b"2"],
                "x/[1970-01-01T00-01-00, 1970-01-01T00-02-00)/0": [b"70"],
            },
        ),
    ],
)
def test_bounded_input_keeps_its_windows_only_where_the_template_names_them(
    tmp_path, runner, windows, template, expected
):
    with pipeline(runner) as p:
        records = p | beam.Create([1, 2, 70]) | beam.Map(lambda t: TimestampedValue(b"%d" % t, t))
        sink = WriteToTFRecord(tmp_path / "x", num_shards=1, shard_name_template=template)
        paths = records | beam.WindowInto(windows) | sink
        assert_that(paths, equal_to([str(tmp_path / name) for name in expected]))
    assert {name: sorted(records) for name, records in shards(tmp_path).items()} == expected


@pytest.mark.parametrize("template", ["-W-SS-of-NN", "-SS-V", "/W/SS"])
def test_a_rerun_lists_the_output_once_and_replaces_only_its_own_windows(
    tmp_path, monkeypatch, template
):
    listings, match = [], LocalStorage.match

    def spy(self, pattern):
        listings.append(pattern)
        return match(self, pattern)

    monkeypatch.setattr(LocalStorage, "match", spy)
    for record, minutes, count in [(b"old", range(12), 2), (b"new", range(1, 11), 1)]:
        with pipeline() as p:
            stamped = beam.Create([(record, 60 * minute) for minute in minutes] * count)
            records = p | stamped | beam.MapTuple(TimestampedValue) | beam.WindowInto(MINUTES)
            records | WriteToTFRecord(
                tmp_path / "x", num_shards=count, shard_name_template=template
            )
    assert everything(tmp_path) == [b"new"] * 10 + [b"old"] * 4
    assert sum(".beam-tfrecord-" not in pattern for pattern in listings) == 2


def test_the_threshold_counts_all_windows_of_bounded_input(tmp_path):
    sink = WriteToTFRecord(tmp_path / "x", shard_name_template="-W-S").with_exception_handling(0.4)
    with pytest.raises(Exception, match="1 of 2 rows were rejected"), pipeline() as p:
        records = p | beam.Create([(b"a", 1), (None, 70)]) | beam.MapTuple(TimestampedValue)
        records | beam.WindowInto(MINUTES) | sink
    assert not list(tmp_path.iterdir())


def test_a_replay_removes_the_late_panes_of_the_earlier_run(tmp_path):
    on_time = [TimestampedValue(record, 1) for record in (b"a", b"b", b"late", b"later")]
    replay = test_stream.TestStream().add_elements(on_time).advance_watermark_to_infinity()
    for source in (stream(), replay):
        with streaming() as p:
            p | source | WriteToTFRecord(tmp_path / "x", triggering_frequency=60)
    assert everything(tmp_path) == [b"a", b"b", b"c", b"late", b"later"]


@pytest.mark.parametrize("panes", [{}, {"trigger": trigger.Repeatedly(trigger.AfterCount(1))}])
def test_each_windows_last_batch_is_written_though_the_watermark_jumps(tmp_path, panes):
    records = [TimestampedValue(b"%d" % n, n) for n in (1, 2, 3, 61)]
    events = test_stream.TestStream().add_elements(records).advance_watermark_to_infinity()
    windows = beam.WindowInto(
        MINUTES, accumulation_mode=trigger.AccumulationMode.DISCARDING, **panes
    )
    with streaming() as p:
        p | events | windows | Batch(2) | Unbatch() | WriteToTFRecord(tmp_path / "x")
    assert sorted(everything(tmp_path)) == [b"1", b"2", b"3", b"61"]


def test_the_batch_that_ends_a_global_window_is_not_lost_silently(tmp_path):
    events = test_stream.TestStream().add_elements([TimestampedValue(b"a", n) for n in range(3)])
    with pytest.raises(Exception, match="has no date"), streaming() as p:
        records = p | events.advance_watermark_to_infinity() | Batch(2) | Unbatch()
        records | WriteToTFRecord(tmp_path / "x", triggering_frequency=5)
