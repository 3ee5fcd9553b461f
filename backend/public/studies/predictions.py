"""What the cost model predicts from the size sweeps among stored results."""

import statistics
from collections.abc import Iterable
from dataclasses import dataclass

from pydantic_core import from_json

from backend.bench.analysis import cost_model
from backend.bench.analysis.cost_model import Link, Prediction, Sample
from backend.bench.measure.generators import header_bytes
from backend.bench.plans import tunnel_label
from backend.bench.tunnels import tunnels
from backend.bench.units import format_rate
from backend.common.tables import Column, Table
from backend.public.compare.samples import samples_of
from backend.public.models import ModelSummary
from backend.public.studies.sweeps import PROTOCOLS, SizeSweep, points_of, sweeps_of
from backend.results.models import Result

_ETHERNET_MTU = 1500
_PREDICTED = ("predicted_bps", "predicted_pps", "is_lower_bound")


@dataclass(frozen=True)
class Forecast:
    """A prediction for one payload size. There is none for a payload too large for the tunnel."""

    payload_bytes: float
    prediction: Prediction | None
    is_outside_the_sweep: bool

    @property
    def text(self) -> str:
        if self.prediction is None:
            return "does not fit one packet"
        return "at least " * self.prediction.is_lower_bound + format_rate(self.prediction.throughput_bps)


class Sweep:
    """One set-up at several sizes, with its model."""

    def __init__(self, example: Result, measured: SizeSweep, asked_bytes: int | None) -> None:
        self.example, self.asked_bytes = example, asked_bytes
        self.has_caveats, self.measured_by_sender = measured.has_caveats, measured.measured_by_sender
        self.samples = [Sample(*each) for each in measured.rates]

        conditions = example.conditions
        headers = header_bytes(PROTOCOLS[example.traffic], conditions.get("ip_version"))
        added_bytes = headers + _overhead_bytes(example)
        link = Link(conditions["link_speed_bps"], added_bytes) if conditions.get("link_speed_bps") else None
        fitting_bytes = (conditions.get("link_mtu") or _ETHERNET_MTU) - added_bytes
        self.largest_payload_bytes = max(fitting_bytes, self.samples[-1].payload_bytes)

        self.model = cost_model.fit(self.samples, link)
        self.per_packet_us = self.model.per_packet_s * 1e6 if self.model.is_router_seen else None
        self.per_byte_ns = self.model.per_byte_s * 1e9 if self.model.is_router_seen else None
        self.errors_percent = cost_model.leave_one_out_percent(self.samples, link)
        self.worst_error_percent = max(self.errors_percent)
        self.median_error_percent = statistics.median(self.errors_percent)

        self.asked = self.forecast(asked_bytes) if asked_bytes else None
        self.imix, self.voip = (
            self.forecast(cost_model.mean_payload_bytes(mix, headers, self.largest_payload_bytes))
            for mix in (cost_model.IMIX, cost_model.VOIP)
        )

    def forecast(self, payload_bytes: float) -> Forecast:
        fits = payload_bytes <= self.largest_payload_bytes
        is_inside = self.samples[0].payload_bytes <= payload_bytes <= self.samples[-1].payload_bytes
        return Forecast(payload_bytes, self.model.predict(payload_bytes) if fits else None, not is_inside)


def predictions_for(
    model: ModelSummary, payload_bytes: int | None = None, most: int | None = None
) -> list[Sweep]:
    """For public/studies/predictions.html: of the `most` sweeps that were measured last."""
    if not (sweeps := [SizeSweep(*each) for each in from_json(model.sweeps)[:most]]):
        return []
    examples = Result.objects.visible().filter(pk__in=[each.example_id for each in sweeps])
    return _fitted(
        sweeps, examples.select_related("model", "firmware").defer("firmware__packages"), payload_bytes
    )


def sweeps_in(results: Iterable[Result], payload_bytes: int | None = None) -> list[Sweep]:
    """Among just these results."""
    by_id = {each.pk: each for each in results}
    samples = samples_of(Result.objects.filter(pk__in=by_id))
    return _fitted(sweeps_of(points_of(samples)), by_id.values(), payload_bytes)


def _fitted(sweeps: Iterable[SizeSweep], examples: Iterable[Result], asked_bytes: int | None) -> list[Sweep]:
    by_id = {str(each.pk): each for each in examples}
    fitted = (Sweep(by_id[each.example_id], each, asked_bytes) for each in sweeps if each.example_id in by_id)
    return sorted(fitted, key=lambda each: (str(each.example.model), each.model.per_packet_s))


def predictions_table(predictions: list[Sweep]) -> Table:
    """For `exported`. The template links to it by the name `predictions`."""
    names = ["imix", "voip"] + ["asked"] * any(each.asked for each in predictions)
    columns = [
        Column(key, key.capitalize())
        for key in ("model", "firmware", "tunnel", "topology", "traffic", "direction")
    ]
    columns += [
        Column("virtual", "Virtual"),
        Column("measured_by_sender", "From the sender's rates"),
        Column("per_packet_us", "Per packet", "{:.3g} µs".format),
        Column("per_byte_ns", "Per byte", "{:.3g} ns".format),
        Column("worst_error_percent", "Worst error", "{:.1f}%".format),
        Column("median_error_percent"),
    ]
    for name in names:
        title = {"imix": "IMIX", "voip": "VoIP"}.get(name) or f"{predictions[0].asked_bytes} B"
        columns += [Column(f"{name}_{key}") for key in ("payload_bytes", *_PREDICTED)]
        columns.append(Column(f"{name}_predicted", f"{title}, predicted"))
    note = (
        "Predictions, not measurements. The error is that of predicting each measured size from the others."
    )
    return Table("predictions", columns, [_row(each, names) for each in predictions], note)


def _row(sweep: Sweep, names: list[str]) -> dict[str, object]:
    """All that a column could name."""
    result = sweep.example
    row = vars(result) | vars(sweep) | {"model": str(result.model), "firmware": str(result.firmware)}
    row["tunnel"] = tunnel_label(result.tunnel, result.options, result.settings)
    for name in names:
        forecast: Forecast = getattr(sweep, name)
        row |= {f"{name}_payload_bytes": forecast.payload_bytes, f"{name}_predicted": forecast.text}
        row |= {
            f"{name}_{key}": value for key, value in zip(_PREDICTED, forecast.prediction or (), strict=False)
        }
    return row


def _overhead_bytes(result: Result) -> int:
    """As stored, or else as the tunnel has it today."""
    stored: int | None = result.conditions.get("overhead_bytes")
    tunnel = tunnels().get(result.tunnel)
    if stored is not None or tunnel is None:
        return max(stored or 0, 0)
    try:
        options = tunnel.options(**result.options)
    except ValueError:
        # A submitted result may have options that this version does not know.
        options = tunnel.options()
    return tunnel.traits(options).overhead_bytes or 0
