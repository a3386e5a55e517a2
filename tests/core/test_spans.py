import pickle

import numpy as np
import pytest

from beam_tfrecord.core._buffer import Buffer
from beam_tfrecord.core._spans import join_spans, spans_between, spans_of


def test_spans_survive_taking_joining_pickling_and_arrow():
    spans = spans_between(b"abcdef", np.array([0, 2, 2, 6]))
    mixed = join_spans([spans.take([2, 1, 0]), spans_of([b"x", bytearray(b"yz")])])
    expected = [b"cdef", b"", b"ab", b"x", b"yz"]
    assert pickle.loads(pickle.dumps(mixed)).tolist() == expected
    assert mixed.to_arrow().to_pylist() == expected
    assert spans.take([1, 2]).to_arrow().to_pylist() == [b"", b"cdef"]


@pytest.mark.parametrize("offsets", [[0, 7], [-1, 2], [3, 2]])
def test_offsets_outside_the_data_are_refused(offsets):
    with pytest.raises(ValueError, match="outside"):
        spans_between(b"abcdef", np.array(offsets))


def test_a_viewed_buffer_does_not_move():
    buffer = Buffer()
    with memoryview(buffer), pytest.raises(BufferError):
        buffer.extend(bytes(1000))
