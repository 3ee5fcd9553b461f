import pytest
from django.core.files.uploadedfile import SimpleUploadedFile

from backend.bench import plans
from backend.bench.plans.designs import Design
from backend.bench.plans.settings import SettingsChoice
from backend.bench.plans.traffic import TrafficChoice
from backend.bench.tunnels import tunnels
from backend.jobs.models import Plan
from backend.jobs.plans.services import load_presets
from tests.support.records import make_user

pytestmark = pytest.mark.usefixtures("fresh_site")

MISSPELT = "name: mine\n# worth keeping\ntunnels: [wiregaurd]\n"


def test_the_editors_example_and_a_presets_copy_save_as_they_are(member):
    load_presets()
    for url in ("/plans/add/", f"/plans/{Plan.objects.get(name='first').pk}/copy/"):
        assert (
            member.post(url, {"source": member.get(url).context["form"]["source"].value()}).status_code == 302
        )
    assert Plan.objects.filter(name__in=["my plan", "copy of first"], preset=False).count() == 2


def test_a_mistake_is_explained_and_the_text_is_kept_whether_typed_or_uploaded(member):
    for data in (
        {"source": MISSPELT},
        {"source": "", "file": SimpleUploadedFile("p", MISSPELT.encode("utf-16"))},
    ):
        page = member.post("/plans/add/", data).text
        assert "Did you mean &#x27;wireguard&#x27;?" in page
        assert MISSPELT in page


def test_the_wrong_kind_of_file_leaves_the_typed_text(member):
    page = member.post(
        "/plans/add/", {"source": MISSPELT, "file": SimpleUploadedFile("p", b"\x7fELF\0\0")}
    ).text
    assert "Is this the right file?" in page
    assert MISSPELT in page


def test_a_plan_is_changed_by_its_author_and_a_preset_by_nobody(lab, member, operator, logged_in):
    load_presets()
    assert operator.post(f"/plans/{Plan.objects.get(name='first').pk}/delete/").status_code == 403
    assert logged_in(make_user()).post(f"/plans/{lab.plan.pk}/delete/").status_code == 403
    member.post(f"/plans/{lab.plan.pk}/edit/", {"source": "name: renamed\ntunnels: gre"})
    assert Plan.objects.get(pk=lab.plan.pk).name == "renamed"


def test_the_reference_lists_every_tunnel_and_option(member):
    page = member.get("/plans/reference/").text
    for tunnel in tunnels().values():
        for name in [tunnel.name, *tunnel.options.model_fields]:
            assert f"<code>{name}</code>" in page
    for schema in (plans.Plan, SettingsChoice, TrafficChoice, Design):
        assert [
            name for name in schema.model_fields.keys() - {"format"} if f"<code>{name}</code>" not in page
        ] == []
