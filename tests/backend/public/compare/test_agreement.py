"""The derived tables give what the results themselves give, whatever happened to them."""

import random
from datetime import timedelta

import pytest

from backend.bench.analysis.differences import difference
from backend.bench.grouping import grouped
from backend.inventory.models import HardwareModel
from backend.inventory.services.catalogue import merge
from backend.public.compare.builds import oldest_first
from backend.public.compare.confounders import PART_OF, conditions_of
from backend.public.compare.history import history_of
from backend.public.compare.query import EVERYTHING, Question
from backend.public.compare.rows import compare
from backend.public.compare.samples import samples_of
from backend.public.compare.setups import setup_of, workload_of
from backend.public.models import ModelSummary
from backend.public.studies.predictions import predictions_for, sweeps_in
from backend.results.aggregates import refresh
from backend.results.models import Result
from tests.support.ranking import headline
from tests.support.records import NOON, make_user

BUILDS = [("22.03.5", "r20134"), ("23.05.0", "r23497"), ("23.05.5", "r24106"), ("SNAPSHOT", "r24000")]
SETUPS = [("none", {}), ("wireguard", {}), ("openvpn", {}), ("openvpn", {"cipher": "chacha20-poly1305"})]


def submit(add, draw, names):
    version, revision = draw.choice(BUILDS)
    tunnel, options = draw.choice(SETUPS)
    run = {
        "name": draw.choice(names),
        "firmware": {"distribution": "OpenWrt", "version": version, "revision": revision},
        "options": options,
        "source": {"credit": draw.choice("ABC")},
        "measured_at": NOON + timedelta(days=draw.randrange(9)),
    }
    sweep = [{"payload_bytes": size} for size in (100, 300, 600, 1200)]
    for case in draw.choice([[{}], [{}, {"direction": "download"}], [{}, {}], sweep]):
        sqm = {"conditions": {"sqm": draw.choice([None, None, True])}}
        add(draw.randrange(10, 99), tunnel, rtt_ms=draw.choice([None, draw.random()]), **run, **case, **sqm)


def change(add, draw, names):
    some = draw.sample(list(Result.objects.order_by("stored_at")), 5)
    chosen = Result.objects.filter(pk__in=[each.pk for each in some])
    submit(add, draw, names)
    chosen.update(visibility=draw.choice(["withdrawn", "held", "public"]))
    Result.objects.filter(model=some[0].model_id, firmware=some[0].firmware_id).update(visibility="withdrawn")
    Result.objects.filter(model=some[1].model_id, tunnel=some[1].tunnel).delete()


def plain_pool(results, metric):
    return headline(samples_of(Result.objects.filter(pk__in=[each.pk for each in results])), metric)[1][0]


def plain_comparisons(results):
    """Every question that has an answer, with the results of each row."""
    for metric, column in (("throughput", "throughput_bps"), ("latency", "rtt_ms")):
        questions = {}
        for each in results:
            if getattr(each, column) is None:
                continue
            model, build, setup = str(each.model_id), str(each.firmware_id), setup_of(each).key
            for held, key in (
                ({"vary": "tunnel", "model": model, "firmware": build}, setup),
                ({"vary": "tunnel", "model": model}, setup),
                ({"vary": "firmware", "model": model, "tunnel": setup}, build),
                ({"vary": "model", "tunnel": setup, "firmware_series": each.firmware_series}, model),
                ({"vary": "model", "tunnel": setup}, model),
            ):
                question = (*held.items(), ("metric", metric), ("traffic", workload_of(each).key))
                questions.setdefault(question, {}).setdefault(key, []).append(each)
        for question, rows in questions.items():
            yield Question(**dict(question)), rows


def check_comparison(question, expected):
    found = compare(question, EVERYTHING)
    pools = {key: plain_pool(own, question.metric) for key, own in expected.items()}
    assert found.problems == []
    assert {row.key: (row.figure.standing, {*row.figure.sources.result_ids}) for row in found.rows} == {
        key: (pool.standing, {each.id for each in pool.members}) for key, pool in pools.items()
    }
    used = {each.id for pool in pools.values() for each in pool.members}
    stated = [conditions_of(each) for own in expected.values() for each in own if str(each.pk) in used]
    values = {name: {each.get(name, "unknown") for each in stated} for one in stated for name in one}
    assert {each.name: {*each.values} for each in found.confounders} == {
        name: own for name, own in values.items() if len(own) > 1 and name not in PART_OF[question.vary]
    }


def check_history(model, results):
    order = oldest_first(each.firmware for each in results)
    expected, worse = {}, set()
    for (workload, setup), own in grouped(results, lambda each: (workload_of(each), setup_of(each))).items():
        by_build = grouped(own, lambda each: each.firmware)
        steps = [
            (each.pk, plain_pool(by_build[each], "throughput").standing) for each in order if each in by_build
        ]
        if len(steps) > 1:
            expected.setdefault(workload.key, {})[setup] = steps
            if difference(steps[-1][1], steps[-2][1]).verdict == "lower":
                worse.add(workload.key)
    builds = ModelSummary.objects.get(model=model).builds
    history = history_of(model.pk, builds)
    assert (history.traffic.options.keys() if history else set()) == expected.keys()
    if history:
        assert {
            trend.setup: [(step.firmware_id, step.figure.standing) for step in trend.steps]
            for trend in history.trends
        } == expected[history.traffic.key]
        assert history.worse_elsewhere.keys() == worse - {history.traffic.key}


def check_predictions(model, results):
    found, expected = (
        sorted((each.samples, each.example.pk) for each in sweeps)
        for sweeps in (predictions_for(ModelSummary.objects.get(model=model)), sweeps_in(results))
    )
    assert found == expected


@pytest.mark.parametrize("seed", [1, *(pytest.param(each, marks=pytest.mark.slow) for each in range(2, 5))])
def test_comparisons_agree_with_the_results_after_submissions_withdrawals_and_merges(add, seed):
    draw, names = random.Random(seed), ["Box", "Cube", "Dome"]
    for _ in range(3):
        for _ in range(14):
            submit(add, draw, names)
        refresh.refresh_all()
    for turn in range(4):
        change(add, draw, names)
        if turn == 2:
            gone, kept = (HardwareModel.objects.get(name=name).pk for name in (names.pop(), names[0]))
            merge(gone, into_pk=kept, by=make_user())
        refresh.refresh_all()
    results = list(Result.objects.usable().select_related("model", "firmware"))
    questions = list(plain_comparisons(results))
    assert len(questions) > 20
    for question, expected in draw.sample(questions, min(len(questions), 50)):
        check_comparison(question, expected)
    for model, own in grouped(results, lambda each: each.model).items():
        check_history(model, own)
        check_predictions(model, own)


def test_a_release_that_moves_a_snapshot_changes_what_got_worse_with_other_traffic(add, client):
    def build(version, revision):
        return {"firmware": {"distribution": "OpenWrt", "version": version, "revision": revision}}

    for mbps, firmware in ((100, build("23.05.5", "r24106")), (50, build("SNAPSHOT", "r24000"))):
        row = add(70, **firmware)
        add(mbps, direction="download", **firmware)
    assert "also worse with" not in client.get(f"/models/{row.model_id}/").text
    add(5, "gre", **build("23.05.0", "r23497"))
    assert "also worse with" in client.get(f"/models/{row.model_id}/").text
