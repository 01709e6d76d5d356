"""The fuzzer's targets keep working, though the suite runs without the fuzzer."""

import pytest

from tests.fuzz.targets import TARGETS, run, seeds


@pytest.mark.parametrize("name", TARGETS)
def test_a_target_takes_its_seeds_and_their_first_bytes(name):
    for seed in seeds(name):
        for size in (0, 4, 5, len(seed)):
            run(name, seed[:size])
