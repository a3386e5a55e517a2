import pytest

from beam_tfrecord.reading.blocks import BlockReader


@pytest.fixture
def busy_ranges(monkeypatch):
    """The start of each range that gave records."""
    starts, original = [], BlockReader.read

    def spy(self, path, owned, on_damage):
        for index, block in enumerate(original(self, path, owned, on_damage)):
            if index == 0:
                starts.append(owned.start)
            yield block

    monkeypatch.setattr(BlockReader, "read", spy)
    return starts
