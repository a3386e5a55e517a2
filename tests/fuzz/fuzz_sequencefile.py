"""Any bytes give records or CorruptFileError, and the same outcome whole and in splits."""

import io
import random
from itertools import product

from beam_tfrecord.core._buffer import Buffer
from beam_tfrecord.core.errors import CorruptFileError
from beam_tfrecord.sequencefile.writer import SequenceFormat
from tests.sequencefile.files import LAYOUTS, MARKER, blocks_of, joined, splits_of

MAX_RECORD_BYTES = 1 << 20


def check(data: bytes) -> None:
    outcomes = []
    for size in [len(data) + 1, len(data) // 3 + 1]:
        damage = []
        parts = splits_of(data, size, on_damage=damage.append, max_record_bytes=MAX_RECORD_BYTES)
        outcomes.append((joined(parts), damage))
    assert outcomes[0] == outcomes[1]
    pairs, damage = outcomes[0]
    count = 0
    try:
        for block in blocks_of(data, max_record_bytes=MAX_RECORD_BYTES):
            count += len(block)
    except CorruptFileError as error:
        assert error.cause == damage[0].cause
    else:
        assert not damage and count == len(pairs)


def seeds() -> list[bytes]:
    files = []
    # A long value reaches the vectorized search for syncs, and libdeflate.
    for (compression, codec), last in product(LAYOUTS, [b"", random.Random(1).randbytes(2200)]):
        layout = SequenceFormat(
            "VIntWritable", "Text", compression=compression, codec=codec, metadata={"a": "b"}
        )
        file = io.BytesIO()
        stream = layout.open(file)
        marker = file.getvalue()[-len(MARKER) :]
        for run in range(3):
            buffer = Buffer()
            for index in range(run + 1):
                layout.encode_into((index * 100, "value " * index * 4), buffer)
            if run == 1:
                layout.encode_into((0, last), buffer)
            stream.write_encoded(buffer)
            stream.finish()
        files.append(file.getvalue().replace(marker, MARKER))
    return files
