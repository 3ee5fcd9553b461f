"""Subscriptions, builds, runs and regressions for tests. Every figure is made up: nothing is flashed or measured."""

import hashlib
import itertools
import uuid
from datetime import time, timedelta

from django.utils import timezone

from backend.bench.analysis.statistics import Repeats
from backend.bench.devices.facts import Facts
from backend.bench.measure.conditions import blank_result
from backend.bench.measure.summary import summarise
from backend.bench.openwrt.versions import is_release
from backend.bench.results.conditions import Conditions
from backend.bench.results.reports import Trial
from backend.inventory.models import Image
from backend.jobs.models import Job, JobResult
from backend.regressions.detection.readings import case_of, key_of
from backend.regressions.models import Build, Finding, Night, Regression, Run, Subscription
from backend.regressions.subscriptions.nights import wiring_of
from tests.support.records import make_device, make_plan, make_testbed, store

MODEL = {"vendor": "Netgear", "name": "R7800", "soc": "IPQ8065", "cores": 2}
RATES_BPS = {"none": 900e6, "wireguard": 200e6}
_WOBBLE = (1, 1.004, 0.996)
_numbers = itertools.count(1)


def make_subscription(plan=None, **fields):
    """Its plan is TCP upload with no tunnel and through WireGuard."""
    plan = plan or make_plan(tunnels=["none", "wireguard"], traffic=[{"kind": "tcp", "direction": "upload"}])
    defaults = {"window_start": time(1), "window_end": time(5), "channels": ["stable", "main-snapshot"]}
    if "testbed" not in fields:
        defaults["testbed"] = make_testbed(router=make_device(is_flashable=True))
    return Subscription.objects.create(plan=plan.model_dump(mode="json"), **defaults | fields)


def make_build(subscription, version="SNAPSHOT", revision=None, **image_fields):
    """With a kept image's row, and no file. Each revision is later than the last."""
    number = next(_numbers)
    digest = hashlib.sha256(str(number).encode()).hexdigest()
    revision = revision or f"r{30000 + number}-{digest[:10]}"
    defaults = {"sha256": digest, "source": "official", "file_name": "sysupgrade.bin", "size_bytes": 1}
    image = Image.objects.create(
        **defaults | {"version": version, "revision": revision, "target": "ipq806x/generic"} | image_fields
    )
    channel = "stable" if is_release(version) else "main-snapshot"
    return Build.objects.create(
        subscription=subscription, channel=channel, version=version, revision=revision, image=image
    )


def make_night(subscription, *, is_open=True):
    """The subscription's other nights close."""
    close_nights(subscription)
    now = timezone.now()
    closes_at = now + timedelta(hours=4) if is_open else now
    return Night.objects.create(subscription=subscription, opened_at=now, closes_at=closes_at)


def close_nights(subscription):
    subscription.nights.filter(closes_at__gt=timezone.now()).update(closes_at=timezone.now())


def make_run(build, figures=None, *, night=None, purpose="nightly", regression=None, **facts):
    """A run that has ended, in a night that has closed unless one is given. See `finish`."""
    subscription = build.subscription
    job = Job.objects.create(
        testbed=subscription.testbed,
        plan=subscription.plan,
        case_count=len(subscription.bench_plan().cases),
        image=build.image,
    )
    run = Run.objects.create(
        night=night or make_night(subscription, is_open=False),
        purpose=purpose,
        build=build,
        job=job,
        regression=regression,
        wiring=wiring_of(subscription.testbed),
    )
    finish(run, figures, **facts)
    return run


def finish(run, figures=None, *, model=MODEL, virtual=False, firmware=None, conditions=None):
    """Store a result for each case of the run's job, and end the job.

    `figures` maps a tunnel's name to its throughput, to a list of its trials' throughputs, to None for a case that
    fails, or to a dict of a trial's fields, in which `busy_percent` is the router's load.
    """
    job, image, plan = run.job, run.build.image, run.job.bench_plan()
    known = {"distribution": "OpenWrt", "version": image.version, "revision": image.revision}
    known |= {"target": image.target, "image_sha256": image.sha256, "kernel": "6.6.1"}
    router = Facts.model_construct(virtual=virtual, model=model, firmware=known | (firmware or {}))
    found = {"devices": {"router": {"cores": 2}, "server": {"kernel": "6.1.0"}}} | (conditions or {})
    results = []
    for case in plan.cases:
        blank = blank_result(uuid.uuid5(job.run_id, str(case.number)), plan, case, router)
        # A case whose path never came up records no devices.
        if trials := _trials((RATES_BPS | (figures or {})).get(case.tunnel, 100e6)):
            blank = blank.model_copy(update={"conditions": Conditions(**dict(blank.conditions) | found)})
        results.append(
            summarise(blank, trials, Repeats(len(trials) or 1), None if trials else "No handshake.")
        )
    for case, row in zip(plan.cases, store(*results), strict=True):
        JobResult.objects.create(job=job, case_number=case.number, result=row)
    if any(result.trials for result in results):
        end(run, "finished")
    else:
        end(run, "failed", message="No handshake.", every_case_failed=True)


def end(run, state, **fields):
    now = timezone.now()
    Job.objects.filter(pk=run.job_id).update(**{"state": state, "started_at": now, "ended_at": now} | fields)
    run.job.refresh_from_db()


def result_of(run, tunnel="wireguard"):
    return run.job.job_results.filter(result__tunnel=tunnel)[0].result


def make_regression(subscription=None, *, versions=("22.03.5", "23.05.0"), after_bps=110e6, **fields):
    """A confirmed change of WireGuard's throughput from 200 Mbit/s, written without judging. None breaks the case."""
    subscription = subscription or make_subscription()
    old, new = (make_build(subscription, version) for version in versions)
    runs = make_run(old), make_run(new, {"wireguard": after_bps}, firmware={"kernel": "6.6.2"})
    Run.objects.filter(pk__in=[run.pk for run in runs]).update(is_judged=True)
    before, after = map(result_of, runs)
    state = fields.get("state", "confirmed")
    is_confirmed = {"suspected": None, "not-reproduced": False}.get(state, True)
    defaults = {
        "state": state,
        "is_improvement": (after_bps or 0) > before.throughput_bps,
        "is_bisected": bool(is_confirmed),
        "confirmed_at": timezone.now() if is_confirmed else None,
    }
    regression = Regression.objects.create(
        subscription=subscription,
        model=after.model,
        virtual=after.virtual,
        last_before=old,
        first_after=new,
        **defaults | fields,
    )
    figures = {"metric": "works", "before": 1, "after": 0}
    if after_bps:
        percent = 100 * (after_bps / 200e6 - 1)
        figures = {"metric": "throughput_bps", "before": 200e6, "after": after_bps, "change_percent": percent}
        figures |= {"change_low_percent": percent - 2, "change_high_percent": percent + 2}
    Finding.objects.create(
        regression=regression,
        case_key=case_key(after),
        is_confirmed=is_confirmed,
        result_before=before,
        result_after=after,
        **figures,
    )
    return regression


def changed(regression):
    """The tunnel and metric of each finding that still stands."""
    findings = regression.findings.exclude(is_confirmed=False)
    return sorted((case_of(each.result_after).tunnel, each.metric) for each in findings)


def _trials(given):
    if given is None:
        return []
    fields = dict(given) if isinstance(given, dict) else {"throughput_bps": given}
    if isinstance(given, list):
        return [_trial(number, throughput_bps=rate) for number, rate in enumerate(given, start=1)]
    return [
        _trial(number, **{name: value * wobble for name, value in fields.items()})
        for number, wobble in enumerate(_WOBBLE, start=1)
    ]


def _trial(number, busy_percent=None, **figures):
    if rate_bps := figures.get("throughput_bps"):
        figures = {"packet_rate_pps": rate_bps / 8 / 1368} | figures
    if busy_percent:
        figures["load"] = {"router": {"cores": [{"busy_percent": busy_percent}]}}
    return Trial(
        number=number, started_at=timezone.now(), status="ok", tool="iperf3", path_verified=True, **figures
    )


def case_key(result):
    return key_of(case_of(result))
