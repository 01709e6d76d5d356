"""How trials become a ratio."""

import pytest

from bench.report import summarise
from bench.works import WORKS, Sample


@pytest.mark.parametrize(
    ("ours", "theirs", "ratio"),
    [
        ([20, 20, 10], [10, 5, 5], 2),  # the machine slowed down in the middle of the second round
        ([30], [10, 5, 5], 3),
        ([1, 4], [0, 2], 2),
        ([1], [0], None),
    ],
)
def test_a_trial_is_compared_with_the_baseline_of_its_own_round(ours, theirs, ratio):
    samples = {"ours": list(map(Sample, ours)), "theirs": list(map(Sample, theirs))}
    assert summarise({WORKS["tunnels"]: samples}, {"theirs"}, {"ours"})[0].ratio == ratio
