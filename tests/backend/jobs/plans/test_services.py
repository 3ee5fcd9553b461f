import pytest
from django.core.exceptions import PermissionDenied

from backend.bench.errors import UserError
from backend.common.installation.presets import presets
from backend.jobs.models import Plan
from backend.jobs.plans.services import load_presets, save_plan
from tests.support.records import make_user

pytestmark = pytest.mark.django_db
SOURCE = "name: mine  # kept\ntunnels: gre\n"


def test_migrating_loads_the_presets_and_loading_again_changes_nothing():
    before = list(Plan.objects.values())
    load_presets()
    assert list(Plan.objects.values()) == before
    assert {plan.name: plan.to_bench() for plan in Plan.objects.all()} == presets()


def test_a_preset_can_be_copied_but_not_edited():
    preset, user = Plan.objects.get(name="first"), make_user(is_operator=True)
    with pytest.raises(PermissionDenied, match="a preset by nobody"):
        save_plan(SOURCE, user, preset)
    copy = save_plan(preset.source.replace("name: first", "name: copy"), user)
    assert copy.to_bench().cases == preset.to_bench().cases


def test_a_plan_is_kept_as_written():
    assert save_plan(SOURCE, make_user()).source == SOURCE


def test_a_name_is_used_once():
    save_plan(SOURCE, make_user())
    with pytest.raises(UserError, match="named 'mine' already"):
        save_plan(SOURCE, make_user())


def test_a_member_edits_only_their_own_plans():
    plan = save_plan(SOURCE, make_user())
    with pytest.raises(PermissionDenied, match="by its author"):
        save_plan(SOURCE, make_user(), plan)
    assert save_plan("name: renamed\ntunnels: ipip", plan.author, plan).name == "renamed"
