import json
import os
from pathlib import Path

import pytest
from django.core.management import CommandError, call_command

from backend.bench.devices.facts import Model
from backend.common.installation.paths import ROOT
from backend.inventory.models import HardwareModel
from backend.inventory.services.catalogue import correct
from backend.inventory.services.matching import find_model
from tests.support.records import make_user

pytestmark = pytest.mark.django_db
SAMPLES = Path(os.environ.get("TUNNELBENCH_SAMPLES", ROOT.parent / "shared")) / "openwrt/samples/downloads"
TITLES = {
    "acme_r100-v1": [{"vendor": "Acme", "model": "R100", "variant": "v1"}, {"title": "Shop Box 7"}],
    "acme_r100-v2": [{"vendor": "Acme", "model": "R100", "variant": "v2"}],
    "generic": [{"title": "Generic x86/64"}],
}
OVERVIEW = {"profiles": [{"id": id, "titles": titles, "target": "a/b"} for id, titles in TITLES.items()]}
PROFILES = {
    "target": "ramips/mt7621",
    "arch_packages": "mipsel_24kc",
    "profiles": {
        id: {"titles": titles, "supported_devices": [id.replace("_", ","), "r100", f"old-{id[-2:]}"]}
        for id, titles in TITLES.items()
    },
}


@pytest.fixture
def load(tmp_path, capsys):
    def run(*documents, encoding="utf-8"):
        files = [tmp_path / f"{number}.json" for number, _ in enumerate(documents)]
        for file, each in zip(files, documents, strict=True):
            file.write_text(each if isinstance(each, str) else json.dumps(each), encoding)
        call_command("import_catalogue", *map(str, files))
        return capsys.readouterr().out

    return run


def test_both_files_give_one_model_for_each_product(load):
    assert "New models: 2. Known already: 0. Left out, as not for one product: 1." in load(OVERVIEW)
    assert "New models: 0" in load(PROFILES, encoding="utf-16")
    before = list(HardwareModel.objects.values())
    load(OVERVIEW, PROFILES)

    assert list(HardwareModel.objects.values()) == before
    first = find_model(Model(name="shop box 7"), virtual=False)
    assert (str(first), first.soc, first.architecture) == ("Acme R100 v1", "MediaTek MT7621", "mips")
    assert (first.board_names, first.proposed) == (["acme,r100-v1", "old-v1"], False)


def test_importing_again_keeps_a_moderators_correction(load):
    load(OVERVIEW)
    correct(HardwareModel.objects.first().pk, {"aliases": []}, by=make_user(), keep_old_name=True)
    load(OVERVIEW)
    assert HardwareModel.objects.first().aliases == []


def test_unmeasured_models_are_found_only_by_searching(load, client):
    load(OVERVIEW)
    for path in ("/", "/models/", "/results/", "/compare/", "/api/v1/models"):
        assert "R100" not in client.get(path).text
    for path in (
        "/models/?q=r100",
        "/api/v1/models?unmeasured=true",
        "/api/v1/models?unmeasured=true&q=R-100",
    ):
        assert "R100" in client.get(path).text


@pytest.mark.parametrize(
    ("document", "message"),
    [
        ("<html>", "damaged or cut off"),
        ([], "has no `profiles`"),
        ({"profiles": [{"id": "a_b"}]}, "Profile 1 is not valid"),
        ({"profiles": {"a_b": 3}}, "Profile 1 is not valid"),
    ],
)
def test_a_wrong_file_stores_nothing(load, document, message):
    with pytest.raises(CommandError, match=message):
        load(OVERVIEW, document)
    assert not HardwareModel.objects.exists()


@pytest.mark.skipif(not SAMPLES.is_dir(), reason="OpenWrt's files are not beside the checkout")
def test_openwrts_own_files_import_twice():
    files = [*map(str, SAMPLES.rglob(".overview.json")), *map(str, sorted(SAMPLES.rglob("profiles.json")))]
    call_command("import_catalogue", *files)
    before = list(HardwareModel.objects.values())
    call_command("import_catalogue", *files)

    assert list(HardwareModel.objects.values()) == before
    assert str(find_model(Model(name="GL-iNet MT1300"), virtual=False)) == "GL.iNet GL-MT1300"
    assert find_model(Model(name="TP-Link Archer C7"), virtual=False) is None
