"""A study's results as the database has them. The transcript only says which they are, and names their series."""

from typing import NamedTuple

from backend.bench.analysis.effects import Factor, Observation, analyse
from backend.bench.errors import UserError
from backend.bench.results.metrics import rates_are_lower_bounds
from backend.bench.results.reports import is_usable
from backend.jobs.analysis.effects import Section
from backend.public.studies.transcripts import Study
from backend.results.export import to_summary
from backend.results.models import Result


class Stored(NamedTuple):
    series: str
    result: Result

    @property
    def rate_bps(self) -> float | None:
        """None for a failure, whose figure says nothing of the tunnel's speed."""
        return self.result.throughput_bps if is_usable(to_summary(self.result)) else None

    @property
    def is_lower_bound(self) -> bool:
        return rates_are_lower_bounds(self.result)


# In the paper's order, and with its low levels, so that the letters and the signs are its own.
FACTORS = (
    Factor("device", "tap-bridged", "tun"),
    Factor("transport", "udp", "tcp"),
    Factor("cipher", "none", "aes-256-cbc"),
    Factor("compression", "none", "lzo"),
    Factor("payload", "compressible", "random"),
)


def stored_results(study: Study) -> list[Stored]:
    """In the study's order, without any that were withdrawn."""
    published = (
        Result.objects.settled().filter(origin=Result.Origin.PUBLISHED).select_related("model", "firmware")
    )
    rows = published.in_bulk([entry.result.id for entry in study.entries])
    return [Stored(entry.series, rows[entry.result.id]) for entry in study.entries if entry.result.id in rows]


def levels_of(result: Result) -> tuple[str, ...]:
    return tuple(str((result.conditions | result.options).get(factor.name)) for factor in FACTORS)


def factorial_sections(stored: list[Stored]) -> list[Section]:
    """Of the WRT54GL's design."""
    results = [each.result for each in stored]
    responses = [
        ("Throughput", "Mbit/s", [each.rate_bps and each.rate_bps / 1e6 for each in stored]),
        ("Idle round trip", "ms", [each.conditions.get("idle_rtt_ms") for each in results]),
        ("Jitter", "ms", [each.jitter_ms for each in results]),
    ]
    sections = []
    for title, unit, values in responses:
        observations = [
            Observation(levels_of(each), value)
            for each, value in zip(results, values, strict=True)
            if value is not None
        ]
        try:
            sections.append(Section(title, unit, analyse(FACTORS, observations)))
        except UserError as error:
            sections.append(Section(title, unit, None, str(error)))
    return sections
