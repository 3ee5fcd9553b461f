"""Why a submission must wait for a moderator. docs/moderation.md gives each threshold's grounds."""

from collections.abc import Iterable, Sequence

from django.conf import settings
from django.utils import timezone

from backend.bench.contributions.consistency import contradictions
from backend.bench.reports import Caveat
from backend.config.naming import is_usable
from backend.submissions.models import Submission
from backend.submissions.moderation import plausibility
from backend.submissions.moderation.claims import Claim, claims_of, other_results
from backend.submissions.moderation.peers import Peers
from backend.submissions.moderation.repeats import Fate, repeats_of, same_upload

RESULTS_NAMED = 3
_REFUSED = "refused-before"
_FATES: dict[Fate, str] = {
    "published": "that is published already",
    "waiting": "that is waiting for review",
    "removed": "that a moderator rejected or removed",
}


def reasons_to_hold(submission: Submission) -> list[Caveat]:
    """At most one for each check, however many results there are. Stores nothing."""
    claims = claims_of(submission)
    reasons = _about_figures(submission, claims) | _about_repeats(submission, claims)
    if _is_first(submission):
        reasons["first-submission"] = "An author's first submission waits for a moderator."
    return [Caveat(code=code, text=text) for code, text in reasons.items() if text]


def _about_figures(submission: Submission, claims: Sequence[Claim]) -> dict[str, str]:
    others = other_results(submission)
    usable, voter = [each for each in claims if is_usable(each.result)], f"user:{submission.author_id}"
    peers, today = Peers(usable, others), timezone.now().date()
    return {
        "above-port-speed": _joined((each, plausibility.above_port_speed(each)) for each in usable),
        "contradicts-itself": _joined((each, " ".join(contradictions(each.result)[:1])) for each in usable),
        "far-from-soc": _joined((each, plausibility.far_from_its_soc(each, peers)) for each in usable),
        "tops-board": _joined((each, plausibility.tops_its_board(each, peers)) for each in usable),
        "doubtful-firmware": _joined(
            (each, plausibility.doubtful_firmware(each, peers, voter=voter, today=today)) for each in usable
        ),
    }


def _about_repeats(submission: Submission, claims: Sequence[Claim]) -> dict[str, str]:
    found: dict[str, list[tuple[Claim, str]]] = {"repeat": [], _REFUSED: []}
    for claim, repeat in zip(claims, repeats_of(submission, claims), strict=True):
        if repeat:
            text = f"It has the same {repeat.kind} as a result {_FATES[repeat.fate]}."
            found[_code(repeat.fate)].append((claim, text))
    reasons = {code: _joined(each) for code, each in found.items()}
    if fate := same_upload(submission):
        reasons[_code(fate)] = f"This is the same upload as one {_FATES[fate]}."
    original = submission.corrects
    if original and (original.refused or original.results.count() > original.results.visible().count()):
        reasons[_REFUSED] = f"It corrects a submission {_FATES['removed']}, in whole or in part."
    return reasons


def _code(fate: Fate) -> str:
    return _REFUSED if fate == "removed" else "repeat"


def _is_first(submission: Submission) -> bool:
    """Until something of the author's has been published, and has not been taken down."""
    earlier = Submission.objects.filter(
        author=submission.author_id, published_at__isnull=False, refused=False
    )
    return settings.REVIEW_FIRST_SUBMISSION and not (submission.author_id and earlier.exists())


def _joined(findings: Iterable[tuple[Claim, str | None]]) -> str:
    lines = [f"{claim}: {text}" for claim, text in findings if text]
    rest = len(lines) - RESULTS_NAMED
    return "\n".join([*dict.fromkeys(lines[:RESULTS_NAMED]), *([f"And {rest:,} more."] if rest > 0 else [])])
