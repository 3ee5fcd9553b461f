"""The router script's WireGuard figure beside the engine's, taken in turns on one virtual router."""

import pytest

from backend.bench.analysis.statistics import estimate
from backend.bench.results.categories import category_of
from backend.bench.uploads.script import write_script
from tests.backend.bench.uploads.script.transcripts import interpret
from tests.support.engine import measure, short_plan
from tests.support.lab import output, running_lab
from workers.engine.observer import Observer

pytestmark = pytest.mark.lab
ROUNDS = 3


async def test_the_script_measures_what_the_engine_does(tmp_path, show):
    options = "--offline --tunnels wireguard --seconds 5 --repeats 1"
    script = f"set -- {options}\n{write_script('http://site.invalid')}"
    plan = short_plan(topology="loopback", tunnels="wireguard", duration_s=5, warmup_s=2)
    results = {"script": [], "engine": []}
    with running_lab(tmp_path) as (lab, key):
        for _ in range(ROUNDS):
            results["script"].append(
                interpret(await output(lab.testbed.router, key, script)).report.results[1]
            )
            results["engine"] += await measure(plan, lab.testbed, Observer(), key=key)

    for name, own in results.items():
        rates = [each.throughput_bps / 1e6 for each in own]
        show(f"{name}: {', '.join(f'{each:.1f}' for each in rates)}, mean {estimate(rates).mean:.1f} Mbit/s")
    assert len({category_of(each) for own in results.values() for each in own}) == 1
