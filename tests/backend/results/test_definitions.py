"""What every metric and every condition gets from its definition."""

import csv
import html
import io
import itertools

import pytest
from pydantic import TypeAdapter

from backend.bench.analysis.statistics import Repeats
from backend.bench.measure.summary import summarise
from backend.bench.results.conditions import CONDITIONS, DEVICE_CONDITIONS, Conditions, DeviceConditions
from backend.bench.results.metrics import METRIC_FIELDS, METRICS, Figures, Statistics
from backend.bench.results.reports import Trial, is_usable
from backend.results.export import to_result
from backend.results.models import Result
from tests.support.records import NOON, make_result, store

pytestmark = pytest.mark.usefixtures("fresh_site")

# Each metric has a mean of its own, so that one cannot pass for another.
MEANS = {field: 11.0 + 3 * place for place, field in enumerate(METRICS)}


def measured():
    samples = {each.samples: list(range(1, 101)) for each in METRICS.values() if each.samples}
    figures = [{field: mean + offset for field, mean in MEANS.items()} | samples for offset in (-1, 0, 1)]
    trials = [
        Trial(number=number, started_at=NOON, status="ok", tool="iperf3", **each)
        for number, each in enumerate(figures, 1)
    ]
    return summarise(make_result(traffic="udp", tunnel="gre"), trials, Repeats(3))


def example(model, field):
    schema = TypeAdapter(model.model_fields[field].annotation).json_schema()
    kind = schema.get("anyOf", [schema])[0]
    by_type = {"boolean": True, "integer": 1234, "number": 12.5, "string": "odd", "object": {"gro": True}}
    return kind["enum"][-1] if "enum" in kind else by_type[kind["type"]]


def listed(client, **filters):
    return [each["id"] for each in client.get("/api/v1/results", filters).json()["items"]]


def test_every_figure_of_a_report_belongs_to_a_metric():
    others = {"payload_bytes", "load", "bottleneck", "path_verified", "measured_by"}
    assert {*Figures.model_fields, *Statistics.model_fields} - others == set(METRIC_FIELDS)
    for field, metric in METRICS.items():
        assert field.endswith(f"_{metric.unit.suffix}")
        assert len(metric.interval_fields) in (0, 2), field
        assert bool(metric.samples) == bool(metric.percentile_fields), field
        assert metric.better or not metric.compared, field


def test_every_metric_is_summarised_stored_filtered_exported_and_shown(client):
    result = measured()
    pk = store(result, make_result())[0].pk
    row, page = Result.objects.get(pk=pk), client.get(f"/results/{pk}/").text
    answer = client.get(f"/api/v1/results/{pk}").json()
    table = csv.DictReader(io.StringIO(client.get("/results/?tunnel=gre&format=csv").text))
    [cells] = table
    assert to_result(row).trials == result.trials
    for field, metric in METRICS.items():
        mean = MEANS[field]
        # Student's margin for three trials that lie 1 apart.
        interval = [mean - 2.484, mean + 2.484] if metric.interval_fields else []
        expected = pytest.approx([mean, *interval, *metric.percentile_fields], abs=0.001)
        assert [getattr(row, each) for each in metric.fields] == expected, field
        assert [answer[each] for each in metric.fields] == expected, field
        assert listed(client, **{field: mean}) == [str(pk)], field
        assert cells.get(field) == (str(mean) if metric.in_tables else None), field
        assert metric.format(mean) in page, field


def test_every_condition_is_stored_filtered_and_shown(client):
    own = {field: example(Conditions, field) for field in CONDITIONS}
    router = {field: example(DeviceConditions, field) for field in DEVICE_CONDITIONS}
    result = make_result(tunnel="gre", conditions=own | {"devices": {"router": router}})
    pk = store(result, make_result(conditions={}))[0].pk
    stored = client.get(f"/api/v1/results/{pk}").json()["conditions"]
    page = html.unescape(client.get(f"/results/{pk}/").text)
    for field, condition in CONDITIONS.items():
        value = own[field]
        assert stored[field] == value
        assert listed(client, **{f"conditions.{field}": value}) == [str(pk)], field
        shown = f"<dt>{condition.label}</dt><dd>{'yes' if value is True else condition.format(value)}</dd>"
        assert (shown in page) == bool(condition.section), field
    for field, condition in DEVICE_CONDITIONS.items():
        assert stored["devices"]["router"][field] == router[field]
        assert f"<dd>{condition.format(router[field])}</dd>" in page, field


def test_a_query_and_a_report_agree_on_what_is_usable():
    outcomes = itertools.product(("ok", "partial", "failed", "unsupported"), (True, None, False))
    results = [
        make_result(status=status, path_verified=verified)
        for status, verified in outcomes
        if (status, verified) != ("ok", False)
    ]
    store(*results)
    usable = {each.id for each in results if is_usable(each)}
    assert set(Result.objects.usable().values_list("pk", flat=True)) == usable
    assert len(usable) == 4
