from typing import Any, cast

from django import forms
from django.conf import settings
from django.http import QueryDict

from backend.accounts.models import User
from backend.bench.documents import MAX_DOCUMENT_BYTES, decode
from backend.inventory.forms import ImageChoice
from backend.inventory.models import PLACES, Device, HardwareModel, Testbed
from backend.jobs import notices
from backend.jobs.models import Job, Plan
from backend.jobs.placement import Target, devices_in
from backend.jobs.quotas import MAX_LIMIT
from backend.jobs.services import priorities_of

# A short one, so that a hasty click does not take the testbed for long.
OPENING_PLAN = "quick"
IN_SERVICE = Testbed.objects.in_service().select_related("router__model", *PLACES)


class PlanForm(forms.Form):
    source = forms.CharField(
        label="Plan, in YAML",
        required=False,
        strip=False,
        widget=forms.Textarea({"rows": 16, "class": "mono", "spellcheck": "false", "autocapitalize": "none"}),
    )
    file = forms.FileField(label="Or upload a file", required=False, help_text="It replaces the text above.")

    def clean(self) -> dict[str, Any]:
        if upload := self.cleaned_data.get("file"):
            if upload.size > MAX_DOCUMENT_BYTES or "\0" in (text := decode(upload.read())):
                self.add_error(
                    "file",
                    f"A plan is a text file of at most {MAX_DOCUMENT_BYTES // 1000} kB. Is this the right file?",
                )
            else:
                # A mistake in the file can then be put right on the page.
                self.data = {"source": text}
                self.cleaned_data["source"] = text
        return self.cleaned_data


class StartForm(forms.Form):
    start = forms.ModelChoiceField(
        Plan.objects.all(), label="Start from", required=False, empty_label="Nothing"
    )


class TestbedChoice(forms.ModelChoiceField[Testbed]):
    def label_from_instance(self, obj: Testbed) -> str:
        model = obj.router.model
        name = f"{obj.name} ({'virtual' if model.virtual else model})" if model else obj.name
        halted = devices_in(obj, Device.State.QUARANTINED) or devices_in(obj, Device.State.MAINTENANCE)
        return f"{name}: {halted[0].get_state_display().lower()}" if halted else name


class TargetChoice(TestbedChoice):
    """A testbed, or any with a given model."""

    def offer_models(self) -> None:
        testbeds = list(IN_SERVICE.all())
        models = sorted({each.router.model for each in testbeds if each.router.model}, key=str)
        targets: list[Target] = [*testbeds, *models]
        self.targets = {self.prepare_value(each): each for each in targets}
        groups = {
            "One testbed": [(self.prepare_value(each), self.label_from_instance(each)) for each in testbeds],
            "Whichever is free first": [(self.prepare_value(each), f"Any {each}") for each in models],
        }
        self.choices = [(title, choices) for title, choices in groups.items() if choices]

    def prepare_value(self, value: Any) -> Any:
        if isinstance(value, HardwareModel):
            return f"model-{value.pk}"
        return str(value.pk) if isinstance(value, Testbed) else value

    def to_python(self, value: Any) -> Any:
        return self.targets.get(value) or super().to_python(value)


class QueueingForm(forms.Form):
    """Its subclasses add `testbed`."""

    plan = forms.ModelChoiceField(Plan.objects.all(), empty_label=None)
    priority = forms.TypedChoiceField(
        choices=Job.Priority.choices,
        required=False,
        empty_value="normal",
        help_text="Low gives way to other jobs.",
    )
    notify = forms.BooleanField(label="Tell me by mail when it ends", required=False)

    def __init__(self, data: QueryDict | None = None, *, user: User) -> None:
        super().__init__(data, initial={"priority": Job.Priority.NORMAL, "notify": notices.last_choice(user)})
        # The field takes any, so that a member who asks for too much is told why not.
        self.fields["priority"].widget.choices = [(each, each.capitalize()) for each in priorities_of(user)]
        if not notices.is_reachable(user):
            self.fields["notify"].disabled = True
            self.fields["notify"].help_text = f"{notices.NO_ADDRESS} Add one under Account."

    def clean_plan(self) -> Any:
        return self.cleaned_data["plan"].to_bench()

    def choice(self, name: str, wanted: str | None) -> Any:
        """The row that `wanted` names, or else the one to open on."""
        field: Any = self.fields[name]
        try:
            return field.clean(wanted)
        except forms.ValidationError:
            if name == "plan":
                usual = field.queryset.filter(name=OPENING_PLAN).first()
            else:
                usual = next(
                    (bed for bed in field.queryset if not devices_in(bed, Device.State.QUARANTINED)), None
                )
            return usual or field.queryset.first()


class JobForm(QueueingForm):
    testbed = TargetChoice(IN_SERVICE, empty_label=None)

    def __init__(self, data: QueryDict | None = None, *, user: User) -> None:
        super().__init__(data, user=user)
        cast(TargetChoice, self.fields["testbed"]).offer_models()


class FirmwareComparisonForm(QueueingForm):
    testbed = TestbedChoice(IN_SERVICE.filter(router__is_flashable=True), empty_label=None)
    notify = forms.BooleanField(label="Tell me by mail as each job ends", required=False)
    first = ImageChoice(label="Firmware A, the baseline", empty_label="Choose an image")
    second = ImageChoice(label="Firmware B", empty_label="Choose an image")
    rounds = forms.TypedChoiceField(
        coerce=int,
        choices=[(1, "One: A, B"), (2, "Two: A, B, A, B")],
        help_text="A second round shows whether a difference comes back after other boots.",
    )


class JobFilterForm(forms.Form):
    state = forms.ChoiceField(choices=[("", "Any"), *Job.State.choices], required=False)
    testbed = forms.ModelChoiceField(Testbed.objects.all(), required=False, empty_label="Any")
    mine = forms.BooleanField(label="Only mine", required=False)


def _limit(label: str, default: int) -> forms.IntegerField:
    help_text = f"Leave it empty for the lab's default, {default}."
    return forms.IntegerField(
        label=label, min_value=0, max_value=MAX_LIMIT, required=False, help_text=help_text
    )


class QuotaForm(forms.Form):
    weekly_hours = _limit("Hours of testbed time in 7 days", settings.QUOTA_WEEKLY_HOURS)
    max_queued_jobs = _limit("Jobs waiting at once", settings.QUOTA_QUEUED_JOBS)
