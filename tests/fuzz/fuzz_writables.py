"""Any bytes are a value or damage, alike as a pair and in a table. The first picks the class."""

from beam_tfrecord.core._buffer import Buffer
from beam_tfrecord.sequencefile.decoding import PairDecoder
from beam_tfrecord.sequencefile.writables import full_name
from beam_tfrecord.sequencefile.writer import SequenceFormat
from tests.sequencefile.files import IO, blocks_of, header, record
from tests.sequencefile.samples import SAMPLES, WRITABLES, name_of

CLASSES = list(SAMPLES)
DECODERS = [PairDecoder(text=text, writables=WRITABLES) for text in ("str", "bytes")]


def check(data: bytes) -> None:
    if not data:
        return
    name = full_name(name_of(CLASSES[data[0] % len(CLASSES)]))
    file = header(IO + "NullWritable", name) + record(b"", data[1:])
    # The value can hold the file's sync marker, which is damage of another kind.
    for block in blocks_of(file, on_damage=lambda damage: None):
        for decoder in DECODERS:
            damage, table_damage = [], []
            pairs = decoder.pairs(block, damage.append)
            table = decoder.table(block, table_damage.append)
            table.validate(full=True)
            assert len(pairs) == len(table) == len(block) - len(damage)
            assert damage == table_damage


def seeds() -> list[bytes]:
    found = []
    for index, java_class in enumerate(CLASSES):
        for value in SAMPLES[java_class][:6]:
            buffer = Buffer()
            SequenceFormat("NullWritable", java_class).encode_into((None, value), buffer)
            found.append(bytes([index]) + buffer.tobytes()[8:2000])
    return found
