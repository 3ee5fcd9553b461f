"""How long a black hole takes to diagnose, from the trial's start, on the slow virtual router."""

from datetime import UTC, datetime

from tests.support.engine import Recorder, measure, short_plan
from tests.support.lab import run, running_lab

DROP = (
    "nft 'add table inet fault; add chain inet fault arriving { type filter hook prerouting priority -500; };"
    ' add rule inet fault arriving iifname "eth0" meta length > 1400 drop\''
)


class Stopwatch(Recorder):
    async def measured(self, case, result):
        self.elapsed_s = (datetime.now(UTC) - result.trials[0].started_at).total_seconds()


async def test_black_hole(tmp_path, show):
    with running_lab(tmp_path) as (lab, key):
        await run(lab.testbed.server, key, f"ethtool -K eth0 gro off; {DROP}")
        for topology in ("forwarding", "endpoint"):
            watch, plan = Stopwatch(), short_plan(tunnels="gre", topology=topology, duration_s=120)

            (result,) = await measure(plan, lab.testbed, watch, key=key)

            assert result.trials[0].working_mtu == 1400 - 24
            show(f"{topology}: diagnosed after {watch.elapsed_s:.1f} s (aim: within 15)")
