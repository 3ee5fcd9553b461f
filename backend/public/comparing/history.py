"""One model's figures from build to build."""

from dataclasses import dataclass

from backend.inventory.models import Firmware
from backend.public.comparing.builds import build_labels
from backend.public.comparing.comparison import Choice
from backend.public.comparing.confounders import PART_OF, Confounder, confounders
from backend.public.comparing.figures import LATENCY, Figure, Metric, Sample, credits_of, grouped, metrics_of
from backend.public.comparing.setups import Setup, Workload, setup_labels
from backend.public.comparing.wording import Change, change_of


@dataclass(frozen=True)
class Step:
    build: Firmware
    label: str
    figure: Figure
    before: str | None = None
    change: Change | None = None
    confounders: tuple[Confounder, ...] = ()

    @property
    def sentence(self) -> str:
        if self.before is None:
            return "The oldest build measured."
        return self.change.sentence(self.before) if self.change else f"{self.before} measured zero."


@dataclass(frozen=True)
class Track:
    setup: Setup
    label: str
    steps: list[Step]
    """Oldest first. There are at least two."""


@dataclass(frozen=True)
class History:
    traffic: Choice
    workload: Workload
    metric: Metric
    builds: dict[Firmware, str]
    tracks: list[Track]
    worse_elsewhere: dict[str, str]
    """The other kinds of traffic in which the newest build is clearly worse, by key."""
    newer_builds: list[str]
    """Measured on this model, but in no track."""

    @property
    def summary(self) -> str:
        """What the newest build did, in a sentence or two."""
        newest, label = list(self.builds.items())[-1]
        last = [
            (track.label.replace("No tunnel", "no tunnel"), track.steps[-1])
            for track in self.tracks
            if track.steps[-1].build == newest
        ]
        tones: dict[str, list[str]] = {"worse": [], "better": [], "unclear": [], "unsure": []}
        for name, step in last:
            is_unclear = step.change and step.change.difference.verdict == "unclear"
            tones[(step.change and step.change.tone) or ("unclear" if is_unclear else "unsure")].append(name)
        better, worse = (
            ("quicker to answer", "slower to answer") if self.metric is LATENCY else ("faster", "slower")
        )
        words = {
            "worse": worse,
            "better": better,
            "unclear": "no clear change",
            "unsure": "too little to tell",
        }
        found = [f"{words[tone]} with {', '.join(names)}" for tone, names in tones.items() if names]
        doubt = " Other conditions changed too." if any(step.confounders for _, step in last) else ""
        return f"{label} against the build before: {'; '.join(found)}.{doubt}"

    @property
    def credits(self) -> list[str]:
        return credits_of(step.figure for track in self.tracks for step in track.steps)


def history_of(samples: list[Sample], traffic: str = "") -> History | None:
    """None unless some set-up was measured with the same traffic on two builds."""
    builds = build_labels(each.result.firmware for each in samples)
    groups = grouped(samples, lambda each: each.workload)
    order = sorted(groups, key=lambda each: each.everyday_rank, reverse=True)
    found = {each: tracks for each in order if (tracks := _tracks(groups[each], builds))}
    if not found:
        return None
    places = {build: place for place, build in enumerate(builds)}

    def merit(workload: Workload) -> tuple[bool, bool, int]:
        newest = max(places[track.steps[-1].build] for track in found[workload])
        return workload.key == traffic, workload.traffic != "ping", newest

    workload = max(found, key=merit)
    tracks = sorted(found[workload], key=lambda track: not _got_worse(track))
    used = {step.build for track in tracks for step in track.steps}
    return History(
        Choice("history", "Traffic", {each.key: each.label for each in found}, workload.key),
        workload,
        tracks[0].steps[0].figure.metric,
        {build: label for build, label in builds.items() if build in used},
        tracks,
        {each.key: each.label for each in found if each != workload and any(map(_got_worse, found[each]))},
        list(builds.values())[merit(workload)[-1] + 1 :],
    )


def _got_worse(track: Track) -> bool:
    change = track.steps[-1].change
    return change is not None and change.tone == "worse"


def _tracks(samples: list[Sample], builds: dict[Firmware, str]) -> list[Track]:
    groups = grouped(samples, lambda each: each.setup)
    repeated = [setup for setup, own in groups.items() if len({each.result.firmware_id for each in own}) > 1]
    for metric in metrics_of(samples):
        tracks = [
            Track(setup, label, steps)
            for setup, label in setup_labels(repeated).items()
            if len(steps := _steps(groups[setup], metric, builds)) > 1
        ]
        if tracks:
            return tracks
    return []


def _steps(samples: list[Sample], metric: Metric, builds: dict[Firmware, str]) -> list[Step]:
    by_build = grouped(samples, lambda each: each.result.firmware)
    steps: list[Step] = []
    for build, label in builds.items():
        if not (figure := metric.figure(by_build.get(build, []))):
            continue
        if not steps:
            steps.append(Step(build, label, figure))
            continue
        before = steps[-1]
        others = confounders([(before.label, before.figure), (label, figure)], PART_OF["firmware"])
        steps.append(
            Step(build, label, figure, before.label, change_of(figure, before.figure), tuple(others))
        )
    return steps
