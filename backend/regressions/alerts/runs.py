"""The runs that confirmed and bisected a regression. A job's own message can name the lab's devices."""

from dataclasses import dataclass

from backend.jobs.models import Job
from backend.regressions.alerts.history import reading_text
from backend.regressions.alerts.wording import Story, build_label
from backend.regressions.detection.histories import readings
from backend.regressions.models import Run
from backend.results.models import Result

_WHY_NOT: dict[str, str] = {
    Job.FlashFailure.REFUSED: "the image was not flashed",
    Job.FlashFailure.COMPAT_VERSION: "its compat_version differs",
    Job.FlashFailure.OLD_IMAGE: "the router booted another image",
    Job.FlashFailure.NEVER_RETURNED: "the router did not come back",
    Job.FlashFailure.PACKAGES: "its packages could not be installed",
    Job.State.FINISHED: "not measured",
}


@dataclass(frozen=True)
class CheckingRun:
    run: Run
    build: str
    outcome: str
    result: Result | None


def checking_runs(story: Story) -> list[CheckingRun]:
    """Each with its figure for the weightiest finding."""
    line, runs = story.lines[0], story.regression.runs.select_related("job", "build")
    measured = {each.run.pk: each for each in readings(runs, [line.finding.case_key])}
    found = []
    for run in runs:
        build = build_label(run.build) if run.build else "The installed firmware"
        if reading := measured.get(run.pk):
            found.append(CheckingRun(run, build, reading_text(reading, line.measured_metric), reading.result))
        else:
            why = run.job.flash_failure or run.job.state
            found.append(CheckingRun(run, build, _WHY_NOT.get(why, why), None))
    return found
