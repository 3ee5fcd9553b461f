"""What watching a trial costs a router whose CPU is the limit: pairs of trials, with and without, in random order."""

import os
import random
import statistics
from unittest import mock

import pytest

from backend.bench.analysis.statistics import estimate
from tests.support.engine import Recorder, short_plan
from tests.support.lab import running_lab
from workers.engine import traffic
from workers.engine.lease import Holder
from workers.engine.rig import held_rig
from workers.engine.setup import set_up
from workers.engine.trial import run_trial

PAIRS = int(os.environ.get("PAIRS", "20"))
DURATION_S, WARMUP_S = 10, 2
ROUNDS = 50
# All that the router does for us within a trial's measured time: it wakes, and takes a snapshot.
CPU_TIME = f"""
    read -r start _ </proc/uptime
    for round in $(seq {ROUNDS}); do sleep 0; snapshot >/dev/null; done
    read -r end _ </proc/uptime
    echo $start $end
"""


async def unwatched(open_path, case):
    with (
        mock.patch.object(traffic.Burst, "_watch_load", return_value=("true",)),
        mock.patch.object(traffic, "rule_out_stall", mock.AsyncMock()),
    ):
        return await watched(open_path, case)


async def watched(open_path, case):
    (outcome,) = await run_trial(open_path, [case.traffic], DURATION_S, WARMUP_S)
    assert outcome.trial.status == "ok", outcome.trial.message
    return outcome.trial


@pytest.mark.timeout(7200)
async def test_monitoring_cost(tmp_path, show):
    (case,) = short_plan(tunnels="wireguard", topology="endpoint").cases
    chance, ratios, busy = random.Random(1), [], []
    with running_lab(tmp_path) as (lab, key):
        async with held_rig(lab.testbed, key, Recorder(), Holder()) as rig:
            open_path = await set_up(rig, rig.plan_path(case))
            for _ in range(PAIRS):
                trials = {
                    each: await each(open_path, case) for each in chance.sample([watched, unwatched], 2)
                }
                ratios.append(trials[watched].throughput_bps / trials[unwatched].throughput_bps)
                busy.append(trials[watched].load["router"].cores[0].busy_percent)
            start_s, end_s = map(float, (await rig.devices["router"].require(CPU_TIME)).split())

    mean, low, high = (100 * (1 - each) for each in estimate(ratios))
    show(f"the router was {statistics.fmean(busy):.0f}% busy")
    show(f"cost over {PAIRS} pairs: {mean:+.2f}%, 95% interval {high:+.2f} to {low:+.2f} (aim: under 1)")
    snapshot_s = (end_s - start_s) / ROUNDS
    show(
        f"one snapshot takes {1000 * snapshot_s:.0f} ms, which is {100 * snapshot_s / DURATION_S:.2f}% of a trial"
    )
