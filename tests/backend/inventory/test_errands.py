import pytest

from backend.bench.errors import UserError
from backend.inventory.errands import start_errand
from backend.inventory.models import Errand
from tests.support.records import make_device
from tests.support.threads import all_at_once


def test_the_same_errand_asked_for_at_once_is_one(transactional_db):
    device = make_device()
    assert len(set(all_at_once(lambda: start_errand("probe", device), 4))) == 1


def test_another_request_is_another_errand(db):
    device = make_device(state="new")
    assert start_errand("scan", device) != start_errand("scan", device, request={"rescan": True})


def test_an_unconfirmed_device_is_not_changed(db):
    with pytest.raises(UserError, match="not confirmed"):
        start_errand("clean", make_device(state="new"))


def test_an_errand_is_kept_when_redis_is_down(transactional_db, monkeypatch, tmp_path, caplog):
    monkeypatch.setenv("CELERY_BROKER_WRITE_URL", f"redis+socket://{tmp_path}/absent")
    errand = start_errand("probe", make_device())
    assert Errand.objects.get(state="queued") == errand
    assert "No worker could be told" in caplog.text
