import math
import subprocess
import sys

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from backend.bench.analysis.changes import confirm, find_changes, side_of, suspect_latest
from tests.support.histories import NOISES, VIRTUAL_MACHINE, seeded


def tight(*levels):
    return [[level * share for share in (0.995, 1, 1.005)] for level in levels]


def steps_in(runs):
    return [(change.run, round(change.change_percent)) for change in find_changes(runs)]


@pytest.mark.parametrize(
    ("levels", "steps"),
    [
        ([100] * 9 + [80] * 9, [(9, -20)]),
        ([0.4] * 9 + [0.5] * 2, [(9, 25)]),
        ([200, 200, 110, 110], [(2, -45)]),
        ([100] * 9 + [90] * 3 + [100] * 9, [(9, -10), (12, 11)]),
        ([100] * 5 + [90] * 3 + [45] * 3 + [90] * 4, [(5, -10), (8, -50), (11, 100)]),
        ([100] * 9 + [80, 30, 80, 80], [(9, -20)]),
        ([100] * 50 + [0] * 50, [(50, -100)]),
        ([100] * 9 + [98] * 9, []),
        ([100] * 9 + [50], []),
        ([50] + [100] * 9, []),
        ([100, 50] + [100] * 9, []),
        ([100] * 9 + [50, 50] + [100] * 9, []),
        ([100] * 9 + [0] + [100] * 9, []),
        ([100 * 1.002**at for at in range(80)], []),
        ([0] * 9, []),
        ([100, 50], []),
        ([], []),
    ],
)
def test_only_lasting_steps_are_changes(levels, steps):
    assert steps_in(tight(*levels)) == steps
    assert steps_in([[level] for level in levels]) == steps


def test_a_run_without_trials_keeps_its_index():
    assert steps_in([*tight(9, 9, 9), [], *tight(6, 6, 6)]) == [(4, -33)]


def test_a_rise_from_zero_is_infinite():
    [change] = find_changes(tight(0, 0, 0, 5, 5, 5))
    assert (change.before, change.change_percent) == (0, math.inf)


def test_a_fall_from_line_rate_into_noise_is_one_change():
    rng = seeded("fall")
    runs = [NOISES["line rate"].run(rng, 940, 5) for _ in range(40)]
    runs += [NOISES["noisy"].run(rng, 700, 5) for _ in range(20)]
    [change] = find_changes(runs)
    assert change.run == 40
    assert change.after == pytest.approx(700, rel=0.02)


@pytest.mark.parametrize("name", NOISES)
def test_a_step_is_found_in_every_noise_and_nothing_else(name):
    runs = NOISES[name].history(seeded(name), 120, 4, {70: 0.75})
    assert [change.run for change in find_changes(runs)] == [70]


@pytest.mark.parametrize(
    ("levels", "percent"),
    [
        ([200, 110], -45),
        ([100, 90], -10),
        ([100, 110], 10),
        ([100, 0], -100),
        ([200, 110, 99], -10),
        ([100] * 9 + [95], -5),
        ([100] * 9 + [50] * 4 + [100], 100),
        ([100, 100, 100, 40, 100, 90], -10),
        ([100], None),
        ([100, 97], None),
        ([200, 110, 110], None),
        ([100] * 9 + [50] * 2, None),
        ([100] * 9 + [50, 100], None),
    ],
)
def test_the_latest_run_is_held_against_those_since_the_last_change(levels, percent):
    change = suspect_latest(tight(*levels))
    assert (change and (change.run, round(change.change_percent))) == (percent and (len(levels) - 1, percent))


def test_a_stray_trial_neither_raises_nor_hides_a_suspicion():
    assert suspect_latest([[100, 101, 99], [100, 40, 101]]) is None
    assert round(suspect_latest([[100, 40, 100], [90, 90, 30]]).change_percent) == -10


def test_confirming_resists_a_stray_trial():
    change = confirm([[100, 101, 40], [99, 100, 101]], tight(90, 90))
    assert change.low_percent < -10 < change.high_percent < -3
    assert confirm([[100, 101, 40], [99, 100, 101]], tight(100, 100)) is None


@pytest.mark.parametrize("after", [(100, 100), (98, 98), (99, 70), (99, 20), (99, 0), ()])
def test_one_bad_run_or_a_tiny_change_confirms_nothing(after):
    assert confirm(tight(100, 100), tight(*after)) is None


@pytest.mark.slow
def test_on_a_virtual_machine_a_halving_confirms_and_the_same_build_does_not():
    rng = seeded("confirm")

    def confirms(factor):
        return bool(confirm(*([VIRTUAL_MACHINE.run(rng, level, 4) for _ in "ab"] for level in (1, factor))))

    assert sum(confirms(0.5) for _ in range(100)) >= 95
    assert sum(confirms(1) for _ in range(100)) <= 4


@pytest.mark.parametrize(
    ("trials", "side"),
    [
        ([198, 203, 200], "before"),
        ([198, 110, 200], "before"),
        ([260], "before"),
        ([112, 108, 115], "after"),
        ([0, 0], "after"),
        ([150, 149, 151], None),
        ([200, 110, 200, 110], None),
        ([90, 180, 330], None),
        ([], None),
    ],
)
def test_side_of(trials, side):
    assert side_of(trials, 200, 110) == side
    assert side_of(trials, 110, 200) == {"before": "after", "after": "before", None: None}[side]


ANY_RUNS = st.lists(st.lists(st.just(0) | st.floats(1e-12, 1e15), max_size=4), max_size=8)


@pytest.mark.slow
@settings(max_examples=80, deadline=None, derandomize=True)
@given(ANY_RUNS, ANY_RUNS)
def test_any_figures_give_ordered_intervals(old, new):
    for change in filter(None, [*find_changes(old + new), suspect_latest(old + new), confirm(old, new)]):
        assert -100 <= change.low_percent <= change.change_percent <= change.high_percent
        assert 0 < change.run < len(old + new)


def test_importing_loads_neither_numpy_nor_scipy():
    code = "import sys, backend.bench.analysis.changes; print({'numpy', 'scipy'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "set()\n"
