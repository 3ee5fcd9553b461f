"""What the detector watches: the metrics that are compared, and two that it works out itself."""

from django.utils.text import capfirst

from backend.bench.results.metrics import COMPARED, Metric
from backend.bench.units import Unit, three_digits

CPU_COST = "cpu_s_per_gbit"
WORKS = "works"
"""1 or 0."""

_CORE_SECONDS = Unit("s_per_gbit", lambda cost: f"{three_digits(cost)} s/Gbit", "s/Gbit")
WATCHED = {each.field: each for each in COMPARED} | {
    CPU_COST: Metric("CPU cost", _CORE_SECONDS, better="lower", name="CPU cost"),
    WORKS: Metric("Works", Unit("", lambda works: "works" if works else "fails", ""), name="working"),
}


def noun(field: str) -> str:
    """For the middle of a sentence."""
    return WATCHED[field].name.replace("_", " ")


def metric_choices() -> dict[str, str]:
    return {field: capfirst(noun(field)) for field in WATCHED} | {WORKS: WATCHED[WORKS].label}
