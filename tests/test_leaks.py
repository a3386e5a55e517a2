"""BEAM_TFRECORD_TEST_ROUNDS=10000000 makes this a soak test."""

import ctypes
import os
import subprocess
import sys

import pytest

SOAK = """
import ctypes, gc, sys, numpy as np, beam_tfrecord as bt
from beam_tfrecord.core._spans import spans_of
from beam_tfrecord.tfrecord._frames import frame_all, scan_frames

coder = bt.ExampleProtoCoder({
    "id": bt.FixedLenFeature([], int), "name": bt.FixedLenFeature([], str),
    "box": bt.FixedLenFeature([2], float), "tags": bt.VarLenFeature(bytes),
})

def work(count):
    # The decoder keeps one object for each small number, in a table of fixed size.
    for start in range(10**6, 10**6 + count, 1000):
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

class Heap(ctypes.Structure):
    names = "arena ordblks smblks hblks hblkhd usmblks fsmblks uordblks fordblks keepcost"
    _fields_ = [(name, ctypes.c_size_t) for name in names.split()]

mallinfo2 = ctypes.CDLL(None).mallinfo2
mallinfo2.restype = Heap

def growth(action):
    sizes = []
    for step in (lambda: None, action):
        kept = step()
        gc.collect()
        sizes.append(mallinfo2().uordblks + mallinfo2().hblkhd)
    return sizes[1] - sizes[0]

work(10_000)
print(growth(lambda: work(int(sys.argv[1]))), growth(lambda: [object() for _ in range(30_000)]))
"""


@pytest.mark.skipif(not hasattr(ctypes.CDLL(None), "mallinfo2"), reason="needs glibc 2.33")
def test_encoding_and_decoding_leak_nothing():
    """Counts live bytes, all from malloc. Resident memory moves by megabytes with no leak."""
    rounds = os.environ.get("BEAM_TFRECORD_TEST_ROUNDS", "300000")
    env = {**os.environ, "PYTHONMALLOC": "malloc", "ARROW_DEFAULT_MEMORY_POOL": "system"}
    output = subprocess.check_output([sys.executable, "-c", SOAK, rounds], env=env)
    leaked, planted = map(int, output.split())
    assert leaked < 500_000 < planted
