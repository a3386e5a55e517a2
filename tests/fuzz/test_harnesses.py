import importlib
import random
from pathlib import Path

import pytest

HERE = Path(__file__).parent


@pytest.mark.parametrize("name", sorted(path.stem for path in HERE.glob("fuzz_*.py")))
def test_each_harness_accepts_mutations_of_its_seeds(name):
    harness, rng = importlib.import_module(f"tests.fuzz.{name}"), random.Random(0)
    seeds = harness.seeds()
    assert seeds
    for _ in range(500):
        data = bytearray(rng.choice(seeds))
        for _ in range(rng.randrange(3)):
            at = rng.randrange(len(data) + 1)
            data[at : at + rng.randrange(4)] = rng.randbytes(rng.randrange(4))
        harness.check(bytes(data))
