"""A seeded, endless stream of made-up results, as lines for COPY. A smaller site is a prefix of a larger one.

Results come in runs: one person measures one router, on one day and build, by one plan.
"""

import itertools
import json
import random
from functools import cache
from typing import NamedTuple

from backend.bench.devices import facts
from backend.bench.results.categories import firmware_series
from tests.benchmarks.scale import hardware
from tests.benchmarks.scale.hardware import DAYS, MODELS, zipf
from tests.benchmarks.scale.plans import plans
from tests.benchmarks.scale.templates import NULL, ROUTER_KERNEL, Bench, template

SEED = 1
SUBMITTERS = 20_000
LAB_MODELS = 40
STUDIES = 60
# Shares of the runs, and then of the results.
ORIGINS = {"community": 0.87, "lab": 0.12, "published": 0.01}
EVIDENCE = {"engine": 0.5, "raw-output": 0.3, "typed": 0.2}
VISIBILITY = {"public": 0.98, "held": 0.005, "withdrawn": 0.015}
FAILED, PARTIAL = 0.015, 0.02
TRIAL_COLUMNS = ("result_id", "number", "figures", "raw_output")
_WIDE = json.dumps([{"code": "wide-interval", "text": "The trials differ widely."}])


class Run(NamedTuple):
    columns: dict[str, str]
    router: hardware.Router
    bench: Bench
    kernel: str
    luck: float


def user_name(number):
    return f"tester-{number}"


class Generator:
    """Model n is `routers[n - 1]` and user n is `user_name(n)`. `firmware` gains each build as it is first used."""

    def __init__(self, seed=SEED):
        self.routers = hardware.routers(seed)
        self.firmware: dict[facts.Firmware, int] = {}
        self._draw = random.Random(f"{seed} results")
        self._build = cache(self._new_build)
        weights, cases = zip(*plans(), strict=True)
        self._plan = self._chooser(cases, weights)
        self._model = self._chooser(range(1, MODELS + 1), zipf(MODELS))
        self._enthusiast = self._chooser(range(1, SUBMITTERS + 1), zipf(SUBMITTERS))
        self._origin, self._evidence, self._visibility = (
            self._chooser(list(shares), shares.values()) for shares in (ORIGINS, EVIDENCE, VISIBILITY)
        )

    def __iter__(self):
        """Each result's columns, and the line of its trial if it has one."""
        # So that even the smallest site has every model.
        for model_id in range(1, MODELS + 1):
            yield self._result(self._run("community", model_id, "public"), self._draw.choice(self._plan()))
        while True:
            origin = self._origin()
            model_id = 1 + self._draw.randrange(LAB_MODELS) ** 2 // 4 if origin == "lab" else self._model()
            run = self._run(origin, model_id, self._visibility())
            for case in self._plan():
                yield self._result(run, case)

    def _chooser(self, choices, weights):
        sums = list(itertools.accumulate(weights))
        return lambda: self._draw.choices(choices, cum_weights=sums)[0]

    def _new_build(self, target, distribution, version, revision, kernel):
        build = facts.Firmware(
            distribution=distribution, version=version, revision=revision, kernel=kernel, target=target
        )
        self.firmware[build] = len(self.firmware) + 1
        return {"firmware_id": str(self.firmware[build]), "firmware_series": firmware_series(build)}

    def _run(self, origin, model_id, visibility):
        draw, router = self._draw, self.routers[model_id - 1]
        # The site grows, so recent days have more.
        day = int(router.first_day + (DAYS - router.first_day) * draw.random() ** 0.6)
        build = hardware.build_in_use(draw, day, snapshot_share=0.6 if origin == "lab" else 0.08)
        at = hardware.moment(day, draw.randrange(86_400)).isoformat()
        evidence = {"lab": "engine", "published": "typed"}.get(origin) or self._evidence()
        is_home = origin == "community"
        bench = Bench(
            evidence,
            medium="wifi" if is_home and draw.random() < 0.05 else "wire",
            port_mbps=router.chip.port_mbps,
            firewall="iptables" if build[1] < "22" else "fw4",
            offloads_flows=is_home and draw.random() < 0.06,
        )
        columns = self._build(router.chip.target, *build) | self._source(origin, model_id)
        columns |= {"origin": origin, "evidence": evidence, "visibility": visibility}
        columns |= {"model_id": str(model_id), "virtual": str(router.virtual)}
        columns |= {"measured_at": at, "stored_at": at}
        # One run in fifty was set up badly.
        luck = draw.lognormvariate(0, 0.06 if is_home else 0.01) * (0.5 if draw.random() < 0.02 else 1)
        return Run(columns, router, bench, build[3], luck * (0.95 + 0.1 * day / DAYS))

    def _source(self, origin, model_id):
        if origin != "community":
            credit = "tunnelbench lab" if origin == "lab" else f"Made-up study {1 + model_id % STUDIES}"
            return {"credit": credit, "licence": "CC0-1.0", "voter": f"{origin}:{credit}"}
        if self._draw.random() < 0.3:
            user = self._enthusiast()
        else:
            # One of the model's owners, of whom a popular model has thousands.
            owner = int((3 + 6000 / model_id) * self._draw.random() ** 2)
            user = 1 + (model_id * 7919 + owner * 104_729) % SUBMITTERS
        voter = {"submitter_id": str(user), "voter": f"user:{user}"}
        return {"credit": user_name(user), "licence": "CC0-1.0", **voter}

    def _result(self, run, case):
        kind, chance = template(case, run.bench), self._draw.random()
        row = kind.columns | run.columns
        row["id"] = f"{self._draw.getrandbits(128):032x}"
        row["conditions"] = row["conditions"].replace(ROUTER_KERNEL, run.kernel)
        if run.bench.evidence == "engine" and chance < FAILED / EVIDENCE["engine"]:
            return row | {"message": "The tunnel did not come up."}, None
        figures = self._figures(run, case, kind)
        row |= {name: str(value) for name, value in figures.items()}
        row["status"] = "ok"
        if run.bench.evidence == "typed":
            return row, None
        if run.bench.evidence == "engine":
            row |= self._seen_by_the_engine(run, figures)
            if chance > 1 - PARTIAL / EVIDENCE["engine"]:
                row |= {"status": "partial", "message": "2 of 3 trials gave a figure.", "caveats": _WIDE}
        tool = "ping" if case.traffic == "ping" else "iperf3"
        trial = {"started_at": row["measured_at"], "status": "ok", "tool": tool, **figures}
        output = f"{tool} {row['id']}: " + ", ".join(f"{name} {value}" for name, value in figures.items())
        return row, f"{row['id']}\t1\t{json.dumps(trial)}\t{output}\n"

    def _figures(self, run, case, kind):
        noise = self._draw.lognormvariate(0, 0.02)
        rtt_ms = round((0.3 + 60e6 / run.router.wireguard_bps) * noise / run.luck, 3)
        if case.traffic == "ping":
            return {"rtt_ms": rtt_ms, "loss_percent": 0.0}
        cpu_bps = run.router.wireguard_bps * kind.speed * run.luck
        link_bps = 0.9e6 * (
            min(500, run.bench.port_mbps) if run.bench.medium == "wifi" else run.bench.port_mbps
        )
        is_link_bound = case.topology != "loopback" and link_bps < cpu_bps
        bps = min((link_bps if is_link_bound else cpu_bps) * noise, case.offered_bps or 1e12)
        figures = {"throughput_bps": round(bps, -3)}
        if run.bench.evidence == "engine" or case.offered_bps:
            figures |= {
                "rtt_ms": round(rtt_ms * 8, 3),
                "packet_rate_pps": round(bps / 8 / kind.payload_bytes),
            }
        if run.bench.evidence == "engine" and not case.offered_bps:
            figures["bottleneck"] = "link" if is_link_bound else "router-core"
        return figures

    def _seen_by_the_engine(self, run, figures):
        margin = self._draw.uniform(0.005, 0.04)
        name, unit = ("throughput", "bps") if "throughput_bps" in figures else ("rtt", "ms")
        busy = self._draw.randrange(30, 80) if figures.get("bottleneck") != "router-core" else 99
        return {
            f"{name}_low_{unit}": f"{figures[f'{name}_{unit}'] * (1 - margin):.3f}",
            f"{name}_high_{unit}": f"{figures[f'{name}_{unit}'] * (1 + margin):.3f}",
            "path_verified": "true",
            "bottleneck": figures.get("bottleneck", NULL),
            "load": _load(run.router.chip.cores, busy),
        }


@cache
def _load(cores, busy):
    def core(percent):
        shares = {"usr_percent": 0.05, "sys_percent": 0.25, "softirq_percent": 0.7, "busy_percent": 1}
        return {name: round(percent * share, 1) for name, share in shares.items()}

    return json.dumps({"router": {"cores": [core(busy / (1 + number)) for number in range(cores)]}})
