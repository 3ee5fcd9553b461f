"""The detector's hits, false alarms, intervals and time on made-up histories."""

import time

from backend.bench.analysis.changes import confirm, find_changes, side_of, suspect_latest
from tests.support.histories import NOISES, VIRTUAL_MACHINE, Noise, seeded, step

ATTEMPTS = 400
EVERY_NOISE = NOISES | {"virtual machine": VIRTUAL_MACHINE, "tight trials, loose nights": Noise(0.005, 0.04)}


def spaced(rng, length, *sizes):
    places = range(3, length - 2, 8)
    return {at: step(rng, *sizes) for at in rng.sample(places, min(rng.randint(0, 3), len(places)))}


def close_together(rng, length):
    first, gap = rng.randint(5, length - 20), rng.randint(3, 5)
    return {first + gap * each: step(rng) for each in range(3)}


def dip(rng, length):
    first, size = rng.randint(5, length - 12), step(rng)
    return {first: size, first + rng.randint(3, 6): 1 / size}


SHAPES = {
    "8 to 15 runs": (140, (8, 15), (1, 10), spaced),
    "16 to 100 runs": (140, (16, 100), (1, 10), spaced),
    "200 to 500 runs": (35, (200, 500), (1, 10), spaced),
    "one trial a run": (140, (20, 60), (1, 1), spaced),
    "steps of 4 to 8%": (140, (20, 60), (1, 10), lambda rng, length: spaced(rng, length, 0.04, 0.08)),
    "three steps, 3 to 5 runs apart": (70, (30, 60), (1, 10), close_together),
    "a dip or peak of 3 to 6 runs": (70, (30, 60), (1, 10), dip),
}


def test_find_changes(show):
    for shape, (count, lengths, trials, make_steps) in SHAPES.items():
        rng = seeded(shape)
        known = hits = alarms = covered = runs = 0
        for noise in list(NOISES.values()) * (count // len(NOISES)):
            length = rng.randint(*lengths)
            steps = make_steps(rng, length)
            known, runs = known + len(steps), runs + length
            for change in find_changes(noise.history(rng, length, rng.randint(*trials), steps)):
                if near := [at for at in steps if abs(at - change.run) <= 1]:
                    hits += 1
                    covered += change.low_percent <= 100 * (steps.pop(near[0]) - 1) <= change.high_percent
                else:
                    alarms += 1
        assert hits
        show(
            f"{shape}: {hits} of {known} found, {alarms} false in {runs} runs, "
            f"F1 {2 * hits / (hits + alarms + known):.3f}, covered {covered / hits:.0%}"
        )


def test_suspect_latest(show):
    for name, noise in EVERY_NOISE.items():
        rng, shares = seeded("suspect", name), []
        for length, factor in ((2, 1), (12, 1), (2, 0.9), (12, 0.9), (2, 0.55)):
            steps = {length - 1: factor}
            found = [
                suspect_latest(noise.history(rng, length, rng.randint(3, 5), steps)) for _ in range(ATTEMPTS)
            ]
            shares.append(f"{length} runs x{factor}: {sum(map(bool, found)) / ATTEMPTS:.1%}")
        assert any(found)
        show(f"{name}: {', '.join(shares)}")


def test_confirm(show):
    def attempts(noise, rng, factor):
        for _ in range(ATTEMPTS):
            trials = rng.randint(3, 5)
            yield confirm(*([noise.run(rng, level, trials) for _ in range(2)] for level in (1, factor)))

    for name, noise in EVERY_NOISE.items():
        rng = seeded("confirm", name)
        shares = [
            f"x{factor}: {sum(map(bool, attempts(noise, rng, factor))) / ATTEMPTS:.1%}"
            for factor in (1, 0.9, 0.6, 0.4)
        ]
        # A change so large that it always confirms, so that no interval goes unseen.
        changes = list(filter(None, attempts(noise, rng, 0.01)))
        covered = sum(change.low_percent <= -99 <= change.high_percent for change in changes)
        assert changes
        show(f"{name}: {', '.join(shares)}, covered {covered / len(changes):.0%}")


def test_side_of(show):
    for name, noise in EVERY_NOISE.items():
        rng, after = seeded("side", name), 0.5 if noise is VIRTUAL_MACHINE else 0.8
        sides = [side_of(noise.run(rng, 1, 3), 1, after) for _ in range(ATTEMPTS)]
        assert "before" in sides
        show(
            f"{name}, x{after}: wrong {sides.count('after') / ATTEMPTS:.1%}, none {sides.count(None) / ATTEMPTS:.1%}"
        )


def test_time(show):
    for length in (10, 500, 5000):
        runs = NOISES["quiet"].history(seeded(length), length, 5, {length // 2: 0.8})
        began = time.process_time()
        assert find_changes(runs)
        if length > 10:  # The first call pays for the imports.
            show(f"{length} runs: {time.process_time() - began:.2f} s")
