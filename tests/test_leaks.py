"""BEAM_TFRECORD_TEST_ROUNDS=10000000 makes this a soak test."""

import os
import subprocess
import sys

import pytest

SOAK = """
import sys, numpy as np, beam_tfrecord as bt
from beam_tfrecord.core._spans import spans_of
from beam_tfrecord.tfrecord._frames import frame_all, scan_frames

coder = bt.ExampleProtoCoder({
    "id": bt.FixedLenFeature([], int), "name": bt.FixedLenFeature([], str),
    "box": bt.FixedLenFeature([2], float), "tags": bt.VarLenFeature(bytes),
})

def work(count):
    for start in range(0, count, 1000):
        records = [
            coder.encode({"id": n, "name": f"é{n}", "box": np.ones(2), "tags": [b"%d" % n]})
            for n in range(start, start + 1000)
        ]
        assert coder.encode_batch(coder.decode_batch(records)) == records
        framed = scan_frames(frame_all(spans_of(records)).joined(), 1 << 30, 1 << 30)
        assert [coder.decode(record)["id"] for record in framed][-1] == start + 999
        for n in range(20):
            for step, bad in [(coder.encode, {"id": n + 0.5}), (coder.decode, records[n][:-1])]:
                try:
                    step(bad)
                except bt.ExampleError:
                    pass
    return int(open("/proc/self/statm").read().split()[1]) * 4096

print(-work(30_000) + work(int(sys.argv[1])))
"""


@pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")
def test_encoding_and_decoding_leak_nothing():
    rounds = os.environ.get("BEAM_TFRECORD_TEST_ROUNDS", "500000")
    assert int(subprocess.check_output([sys.executable, "-c", SOAK, rounds])) < 4 << 20
