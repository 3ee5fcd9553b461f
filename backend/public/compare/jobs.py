"""Two jobs, case by case."""

from dataclasses import dataclass

from django import forms

from backend.bench.errors import UserError
from backend.bench.grouping import grouped
from backend.inventory.models import HardwareModel
from backend.jobs.models import Job
from backend.jobs.placement import where
from backend.public.compare.builds import build_name, builds_by_id
from backend.public.compare.confounders import Confounder, confounders, model_condition
from backend.public.compare.figures import Figure, Metric, Sample, metrics_for
from backend.public.compare.samples import samples_of
from backend.public.compare.setups import Setup, Workload, setup_labels
from backend.public.compare.wording import Change, change_of
from backend.results.models import Result

OFFERED_JOBS = 200


class JobsForm(forms.Form):
    baseline = forms.ModelChoiceField(Job.objects.all(), required=False)
    job = forms.ModelChoiceField(Job.objects.all(), required=False, label="Compared with it")

    def offer_newest(self) -> None:
        """Any job may be named in the address, but a list of them all would grow for ever."""
        self.is_valid()
        newest = Job.objects.select_related("testbed", "wanted_model")[:OFFERED_JOBS]
        jobs = dict.fromkeys([*newest, *filter(None, self.cleaned_data.values())])
        labels = [(job.pk, f"{job}: {job.plan.get('name')} on {where(job)}") for job in jobs]
        for field in self.fields.values():
            field.widget.choices = [("", "Choose a job"), *labels]


@dataclass(frozen=True)
class Pair:
    setup: Setup
    label: str
    workload: Workload
    baseline: Figure | None
    figure: Figure | None

    @property
    def change(self) -> Change | None:
        return change_of(self.figure, self.baseline) if self.figure and self.baseline else None


def pairs_of(baseline: Job, job: Job) -> list[Pair]:
    """Those that both measured come first."""
    before, after = (
        grouped(
            samples_of(Result.objects.filter(job_result__job=each)), lambda one: (one.setup, one.workload)
        )
        for each in (baseline, job)
    )
    cases = [*(before | after)]
    if len({workload.virtual for _, workload in cases}) > 1:
        raise UserError("One of these jobs ran on a virtual router, which says nothing about hardware.")
    labels = setup_labels(setup for setup, _ in cases)
    samples = [each for side in (before, after) for own in side.values() for each in own]
    models = HardwareModel.objects.in_bulk({each.model_id for each in samples})
    builds = builds_by_id(each.firmware_id for each in samples)

    def figure_of(metric: Metric, own: list[Sample]) -> Figure | None:
        if not (figure := metric.figure(own)):
            return None
        names = (build_name(builds[pk], in_full=True) for pk in figure.sources.build_ids)
        return figure.with_condition("Firmware", names).with_condition(
            "Model", (model_condition(models[each.model_id]) for each in own if each.model_id in models)
        )

    pairs = []
    for case in sorted(cases, key=lambda case: (list(labels).index(case[0]), case[1].label)):
        sides = before.get(case, []), after.get(case, [])
        measured = {key for side in sides for each in side for key in each.votes}
        metric = next(each for each in metrics_for(case[1]) if each.key in measured)
        pairs.append(Pair(case[0], labels[case[0]], case[1], *(figure_of(metric, each) for each in sides)))
    return sorted(pairs, key=lambda pair: not (pair.baseline and pair.figure))


def job_confounders(pairs: list[Pair], baseline: Job, job: Job) -> list[Confounder]:
    """Within each pair, since one job's cases differ from each other on purpose."""
    merged: dict[str, Confounder] = {}
    if baseline.testbed_id != job.testbed_id:
        merged["Testbed"] = Confounder(
            "Testbed", {str(each.testbed): [str(each)] for each in (baseline, job)}
        )
    for pair in pairs:
        if pair.baseline and pair.figure:
            for each in confounders([(str(baseline), pair.baseline), (str(job), pair.figure)]):
                values = merged.setdefault(each.name, Confounder(each.name, {})).values
                for value, labels in each.values.items():
                    values[value] = list(dict.fromkeys([*values.get(value, []), *labels]))
    return list(merged.values())
