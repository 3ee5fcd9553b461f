"""Stored plans: members' own, and the presets."""

from django.core.exceptions import PermissionDenied
from django.db import IntegrityError, transaction

from backend.accounts import audit
from backend.accounts.models import User
from backend.bench import plans
from backend.bench.documents import read_document
from backend.bench.errors import UserError
from backend.common.installation.presets import preset_source, presets
from backend.jobs.models import Plan


def may_edit(plan: Plan, user: User) -> bool:
    return not plan.preset and (user.is_operator or plan.author_id == user.pk)


def editable(plan: Plan, user: User) -> Plan:
    if not may_edit(plan, user):
        raise PermissionDenied(
            "A plan is changed by its author or an operator, and a preset by nobody. Copy it."
        )
    return plan


def save_plan(source: str, user: User, plan: Plan | None = None) -> Plan:
    """Store YAML or JSON as a new plan, or in place of `plan`."""
    rows = Plan.objects.filter(pk=editable(plan, user).pk) if plan else Plan.objects.none()
    content = read_document(plans.Plan, source, "The plan")
    values = {"name": content.name, "source": source, "content": content.model_dump(mode="json")}
    try:
        with transaction.atomic():
            saved, is_new = rows.update_or_create(defaults=values, create_defaults=values | {"author": user})
            names = dict.fromkeys(each.name for each in (plan, saved) if each)
            audit.record(user, "created" if is_new else "edited", saved, " to ".join(names))
    except IntegrityError:
        raise UserError(f"There is a plan named {content.name!r} already. Choose another name.") from None
    return saved


@transaction.atomic
def delete_plan(plan: Plan, user: User) -> None:
    audit.record(user, "deleted", plan, plan.name)
    plan.delete()


@transaction.atomic
def load_presets() -> None:
    """Make the stored presets match those that ship. A member's plan keeps its name against a new preset."""
    shipped = presets()
    Plan.objects.filter(preset=True).exclude(name__in=shipped).delete()
    for name, plan in shipped.items():
        if Plan.objects.filter(name=name, preset=False).exists():
            continue
        # A preset's file is named in place of a `name` line, which a copy of it will need.
        source = f"name: {name}\n" + preset_source(name)
        values = {"source": source, "content": plan.model_dump(mode="json"), "preset": True}
        Plan.objects.update_or_create(name=name, defaults=values)
