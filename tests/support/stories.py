"""A regression with a past, for tests of how it is told. Every figure is made up."""

from backend.regressions.models import Finding, Regression, Run
from tests.support.regressions import case_key, make_build, make_run, make_subscription, result_of


def facts(*, is_after, text="6.6"):
    kernel = f"{text}.{2 if is_after else 1}"
    router = {"cores": 2, "kernel": kernel, "governor": "schedutil"}
    return {
        "firmware": {
            "kernel": kernel,
            "packages": {"iperf3": "3.17", f"kmod-{text}": "2" if is_after else "1"},
        },
        "conditions": {"devices": {"router": router}, "packet_steering": not is_after},
    }


def make_story(*, earlier=2, text="6.6", baseline_after=None, subscription=None, **about):
    """Snapshots at 200 Mbit/s, one that could not be flashed, then two at 110. It is confirmed and bisected."""
    subscription = subscription or make_subscription()
    good = [make_build(subscription) for _ in range(earlier)]
    skipped, *bad = (make_build(subscription) for _ in range(3))

    def run(build, **fields):
        is_after = build in bad
        wobble = 1 + 0.004 * (build.pk % 3)
        figures = {"wireguard": {"throughput_bps": 110e6 if is_after else 200e6, "busy_percent": 90 * wobble}}
        figures |= {"none": baseline_after} if is_after and baseline_after else {}
        return make_run(build, figures, **facts(is_after=is_after, text=text) | about | fields)

    nightly = {build: result_of(run(build)) for build in [*good, *bad]}
    before, after = nightly[good[-1]], nightly[bad[0]]
    regression = Regression.objects.create(
        subscription=subscription,
        model=after.model,
        virtual=after.virtual,
        is_improvement=False,
        state="confirmed",
        is_bisected=True,
        confirmed_at=after.measured_at,
        last_before=good[-1],
        first_after=bad[0],
    )
    regression.skipped.add(skipped)
    Finding.objects.create(
        regression=regression,
        case_key=case_key(after),
        metric="throughput_bps",
        before=200e6,
        after=110e6,
        change_percent=-45,
        change_low_percent=-47,
        change_high_percent=-43,
        is_confirmed=True,
        result_before=before,
        result_after=after,
    )
    for build in (good[-1], bad[0]):
        run(build, purpose="confirm", regression=regression)
    failed = run(skipped, purpose="bisect", regression=regression).job
    failed.job_results.all().delete()
    failed.state, failed.flash_failure = "failed", "old-image"
    failed.message = (
        f"{subscription.testbed.router} at {subscription.testbed.router.address} booted its old image."
    )
    failed.save()
    failed.log.create(at=after.measured_at, kind="command", text="a line of the log")
    Run.objects.update(is_judged=True)
    return regression
