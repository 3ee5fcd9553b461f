"""What a moderator sets a submission's figures against."""

from typing import Any, NamedTuple

from backend.bench.results.reports import is_usable
from backend.submissions.models import Submission
from backend.submissions.moderation.claims import Claim, claims_of, vouching_results
from backend.submissions.moderation.peers import Peers, middle

SHOWN = 20


class Line(NamedTuple):
    claim: Claim
    results: int
    """Of its SoC, on its board."""
    median_bps: float | None
    best_bps: float | None
    """On its board."""

    @property
    def oddness(self) -> float:
        """By what factor it differs from its SoC's median, either way."""
        rate_bps = self.claim.result.throughput_bps
        return (
            max(rate_bps / self.median_bps, self.median_bps / rate_bps) if rate_bps and self.median_bps else 1
        )


def comparables(submission: Submission) -> dict[str, Any]:
    """The oddest figures first."""
    claims = claims_of(submission)
    rated = [each for each in claims if is_usable(each.result) and each.result.throughput_bps]
    peers = Peers(rated, vouching_results(submission))
    lines = sorted((_line(each, peers) for each in rated), key=lambda each: -each.oddness)[:SHOWN]
    alike = peers.results_like(each.claim for each in lines)
    return {
        "lines": lines,
        "lines_left_out": len(rated) - len(lines),
        "comparable_results": list(alike.select_related("model", "firmware")[:SHOWN]),
        "new_models": list(dict.fromkeys(str(each.result.model) for each in claims if not each.model)),
    }


def _line(claim: Claim, peers: Peers) -> Line:
    alike = peers.of_soc(claim)
    median_bps = middle([each.rate_bps for each in alike]) if alike else None
    return Line(claim, sum(each.results for each in alike), median_bps, peers.on_board(claim).best_bps)
