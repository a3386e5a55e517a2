"""Our gzip format: the header, the markers and the trailer."""

from beam_tfrecord import TFRecordOptions
from beam_tfrecord.tfrecord.compressors import new_compressor
from tests.fuzz import fuzz_frames
from tests.tfrecord.files import framed, some_records

check = fuzz_frames.check


def seeds():
    files = []
    for level in (None, 0):
        compressor = new_compressor(TFRecordOptions("gzip", compression_level=level))
        blocks = [memoryview(framed(some_records(3, 60, seed))) for seed in range(4)]
        parts = [part for block in blocks[:-1] for part in compressor.block(block)]
        files.append(b"".join(parts + compressor.finish(blocks[-1])))
    return [*files, files[0] + files[1]]
