"""What is wrong in the lab at present, as far as the checks know."""

from django.db.models import Q, QuerySet

from backend.health.models.checks import Problem
from backend.inventory.models import Device, Testbed


def open_problems() -> QuerySet[Problem]:
    """Oldest first, in one query. Each has `device` or `testbed`, `subject`, `outcome`, `text` and `since`."""
    in_service = Q(testbed__in=Testbed.objects.in_service()) | (
        Q(testbed=None) & ~Q(device__state=Device.State.RETIRED)
    )
    return Problem.objects.filter(in_service).select_related("device", "testbed")
