from datetime import time
from functools import cache
from typing import Any
from zoneinfo import available_timezones

from django import forms

from backend.bench.errors import UserError
from backend.bench.openwrt.answers import SEGMENT_PATTERN
from backend.inventory.models import Testbed
from backend.jobs.forms import IN_SERVICE, OPENING_PLAN, TestbedChoice
from backend.jobs.models import Plan
from backend.regressions.models import Channel, Subscription
from backend.regressions.subscriptions.checks import require_servers, router_of


@cache
def _zones() -> list[tuple[str, str]]:
    # "localtime" would mean another zone on another machine.
    return [
        (name, name) for name in ["UTC", *sorted(available_timezones() - {"UTC", "localtime", "Factory"})]
    ]


def _time_field(label: str, help_text: str = "") -> forms.TimeField:
    return forms.TimeField(
        label=label, help_text=help_text, widget=forms.TimeInput({"type": "time"}, "%H:%M")
    )


class SubscriptionForm(forms.ModelForm[Subscription]):
    testbed = TestbedChoice(IN_SERVICE, empty_label=None)
    saved_plan = forms.ModelChoiceField(
        Plan.objects.all(), label="Plan", help_text="It is copied, so later edits to it change nothing here."
    )
    window_start = _time_field("Jobs may start from")
    window_end = _time_field("Until", "The same time means all day.")
    time_zone = forms.ChoiceField(choices=_zones)
    channels = forms.MultipleChoiceField(
        choices=Channel.choices,
        required=False,
        widget=forms.CheckboxSelectMultiple,
        help_text="With none, the plan runs once a night on the installed firmware, and nothing is flashed.",
    )
    profile = forms.RegexField(
        rf"\A(?:{SEGMENT_PATTERN})\Z",
        max_length=200,
        strip=True,
        required=False,
        help_text="Leave it empty unless the subscription's page asks for one.",
        error_messages={"invalid": "Give the profile's id, such as tplink_archer-c7-v2."},
    )

    class Meta:
        model = Subscription
        fields = [
            "testbed",
            "window_start",
            "window_end",
            "time_zone",
            "channels",
            "image_source",
            "allows_unsigned",
            "profile",
            "returns_to_pinned",
        ]
        widgets = {"image_source": forms.RadioSelect}
        help_texts = {
            "image_source": "For snapshots, choose Attended Sysupgrade. Upstream replaces a snapshot's packages, "
            "so bisecting may have to skip an official one that no night has measured."
        }
        labels = {
            "image_source": "Images",
            "allows_unsigned": "Take official images that have no signature",
            "returns_to_pinned": "Return the router to its pinned firmware after each job",
        }

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        plan: Any = self.fields["saved_plan"]
        if self.instance.pk:
            del self.fields["testbed"]  # its history is that testbed's
            plan.required, plan.empty_label = False, f"Keep the copy of {self.instance.plan['name']}"
        else:
            plan.empty_label, plan.initial = None, Plan.objects.filter(name=OPENING_PLAN).first()
            self.initial.update({"window_start": time(1), "window_end": time(6)})

    def clean(self) -> dict[str, Any]:
        super().clean()
        if self.errors:
            return self.cleaned_data
        if plan := self.cleaned_data["saved_plan"]:
            self.instance.plan = plan.content
        try:
            self._require_fit(self.cleaned_data.get("testbed") or self.instance.testbed)
        except UserError as error:
            self.add_error(None, str(error))
        return self.cleaned_data

    def _require_fit(self, testbed: Testbed) -> None:
        self.instance.bench_plan().require_places(testbed.places, testbed.name)
        if not self.cleaned_data["channels"]:
            return
        router_of(testbed.router)
        require_servers(self.cleaned_data["image_source"])
        if self.cleaned_data["returns_to_pinned"] and not testbed.router.pinned_image_id:
            raise UserError(f"The router {testbed.router} has no pinned firmware. Pin one on its page first.")
