"""Why a submission must wait for a moderator. docs/how-to/moderation.md gives each threshold's grounds."""

from collections.abc import Iterable, Sequence

from django.conf import settings
from django.db.models import Q
from django.utils import timezone

from backend.bench.errors import UserError
from backend.bench.results.reports import Caveat, is_usable
from backend.bench.uploads import limits
from backend.bench.uploads.verification import contradictions
from backend.submissions.matching import Candidate, by_author, candidates_of, other_results, vouching_results
from backend.submissions.models import Submission
from backend.submissions.moderation import plausibility
from backend.submissions.moderation.duplicates import Fate, duplicates_of, same_upload
from backend.submissions.moderation.peers import Peers

RESULTS_NAMED = 3
_REFUSED = "refused-before"
_FATES: dict[Fate, str] = {
    "published": "that is published already",
    "waiting": "that is waiting for review",
    "removed": "that a moderator rejected or removed",
}


def reasons_to_hold(submission: Submission) -> list[Caveat]:
    """At most one for each check, however many results there are. Stores nothing."""
    candidates = candidates_of(submission)
    reasons = _about_figures(submission, candidates) | _about_duplicates(submission, candidates)
    if _is_first(submission):
        reasons["first-submission"] = "An author's first submission waits for a moderator."
    return [Caveat(code=code, text=text) for code, text in reasons.items() if text]


def _about_figures(submission: Submission, candidates: Sequence[Candidate]) -> dict[str, str]:
    usable, today = [each for each in candidates if is_usable(each.result)], timezone.now().date()
    peers = Peers(usable, vouching_results(submission))
    # These two can only speak against a figure.
    stored, is_own = other_results(submission), by_author(submission.author)
    own, others = Peers(usable, stored.filter(is_own)), Peers(usable, stored.exclude(is_own))

    def far_from_its_soc(candidate: Candidate) -> str | None:
        return plausibility.far_from_its_soc(candidate, peers if peers.of_soc(candidate) else own)

    def doubtful_firmware(candidate: Candidate) -> str | None:
        return plausibility.unreleased_firmware(candidate, peers, today) or plausibility.takes_over_its_row(
            candidate, peers, others.of_model(candidate)
        )

    return {
        "above-port-speed": _joined((each, plausibility.above_port_speed(each)) for each in usable),
        "contradicts-itself": _contradictions(usable),
        "far-from-soc": _joined((each, far_from_its_soc(each)) for each in usable),
        "tops-board": _joined((each, plausibility.tops_its_board(each, peers)) for each in usable),
        "doubtful-firmware": _joined((each, doubtful_firmware(each)) for each in candidates),
    }


def _contradictions(candidates: Sequence[Candidate]) -> str:
    try:
        with limits.time_limit(limits.CHECKING_CPU_S):
            return _joined((each, " ".join(contradictions(each.result)[:1])) for each in candidates)
    except UserError:
        return "Its raw output is too long to be checked against its figures."


def _about_duplicates(submission: Submission, candidates: Sequence[Candidate]) -> dict[str, str]:
    found: dict[str, list[tuple[Candidate, str]]] = {"repeat": [], _REFUSED: []}
    for candidate, repeat in zip(candidates, duplicates_of(submission, candidates), strict=True):
        if repeat:
            text = f"It has the same {repeat.kind} as a result {_FATES[repeat.fate]}."
            found[_code(repeat.fate)].append((candidate, text))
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
    """Until a moderator has approved one since the last that was taken down. What nobody saw earns no trust."""
    if not settings.REVIEW_FIRST_SUBMISSION:
        return False
    published = Submission.objects.filter(author=submission.author_id, published_at__isnull=False)
    judged = published.filter(~Q(holds=[]) | Q(refused=True), author__isnull=False).order_by("-published_at")
    return judged.values_list("refused", flat=True).first() is not False


def _joined(findings: Iterable[tuple[Candidate, str | None]]) -> str:
    lines = [f"{candidate}: {text}" for candidate, text in findings if text]
    rest = len(lines) - RESULTS_NAMED
    return "\n".join([*dict.fromkeys(lines[:RESULTS_NAMED]), *([f"And {rest:,} more."] if rest > 0 else [])])
