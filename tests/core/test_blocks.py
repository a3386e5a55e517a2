from beam_tfrecord.core._spans import spans_of
from beam_tfrecord.core.blocks import Block, joined


def test_blocks_of_empty_records_are_not_joined_without_end():
    blocks = [Block("a", 1600 * n, 1600, spans_of([b""] * 100)) for n in range(10)]
    assert [len(block) for block in joined(blocks, 6000)] == [400, 400, 200]
