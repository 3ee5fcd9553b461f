"""Each study's preset, from the command line to its end, with shortened trials."""

import subprocess
import sys

import pytest

from backend.bench.results.reports import Report
from backend.bench.tunnels import tunnels
from backend.common.installation.paths import ROOT
from backend.common.installation.presets import presets

STUDIES = [
    "wr841n-v9-tunnels",
    "wr841n-v8-forwarding",
    "wrt54gl-factorial",
    "openvpn-gigabit",
    "ovs-overlays",
]


def measure_briefly(preset):
    brief = ["--repeats=1", "--duration-s=2", "--warmup-s=0"]
    command = [sys.executable, "-m", "workers.cli", "measure", preset, "--virtual", "--json", *brief]
    finished = subprocess.run(command, cwd=ROOT, stdout=subprocess.PIPE, text=True, check=True)
    return Report.model_validate_json(finished.stdout).results


@pytest.mark.lab
@pytest.mark.long
@pytest.mark.timeout(2400)
@pytest.mark.parametrize("preset", STUDIES)
def test_a_study_runs_to_its_end(preset):
    results = measure_briefly(preset)

    assert len(results) == len(presets()[preset].cases)
    if preset == "ovs-overlays":
        # That study is about black holes.
        results = [each for each in results if not any(trial.working_mtu for trial in each.trials)]
    assert [
        (each.tunnel, each.options, each.settings, each.message)
        for each in results
        if not (each.status == "ok" and each.path_verified)
    ] == []


def test_the_factorial_study_has_the_sixteen_runs_of_its_table():
    plan = presets()["wrt54gl-factorial"]

    runs = [
        [case.factors[name] for name in plan.design.factors]
        for case in plan.cases
        if case.tunnel == "openvpn" and case.traffic.kind == "tcp"
    ]

    assert (len(runs), plan.design.defining_relation) == (16, "I = ABCDE")
    assert ["tap-bridged", "udp", "none", "none", "random"] in runs
    assert ["tun", "tcp", "aes-256-cbc", "none", "compressible"] in runs


def test_all_tunnels_names_every_tunnel():
    assert {case.tunnel for case in presets()["all-tunnels"].cases} == set(tunnels())
