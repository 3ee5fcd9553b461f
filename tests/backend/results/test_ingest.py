import pytest

from backend.bench.errors import UserError
from backend.bench.results.reports import Summary
from backend.results.export import to_result
from backend.results.models import Result, Trial
from tests.support.records import make_full_result, make_result, make_user, store

pytestmark = pytest.mark.django_db


def stored():
    return to_result(Result.objects.get())


def test_a_result_comes_back_as_it_went_in():
    result = make_result(
        trials=(1, 2),
        tunnel="openvpn",
        options={"cipher": "aes-128-gcm", "compress": False, "mtu": 1400},
        caveats=[{"code": "noisy", "text": "A wide spread\0"}],
        loss_percent=0,
        path_verified=True,
    )
    store(result)
    assert stored() == result


def test_every_field_has_a_column_and_survives():
    result = make_full_result()
    assert [
        name for name, field in Summary.model_fields.items() if getattr(result, name) == field.default
    ] == []
    assert set(Summary.model_fields) <= {field.name for field in Result._meta.fields}
    store(result)
    assert stored() == result


def test_an_ok_result_gains_a_caveat_without_a_new_trial():
    result = make_result()
    store(result)
    store(make_result(id=result.id, caveats=[{"code": "beats-baseline", "text": "Faster than no tunnel."}]))
    assert [caveat.code for caveat in stored().caveats] == ["beats-baseline"]


def test_storing_a_report_twice_doubles_nothing():
    result = make_result(trials=(1, 2))
    store(result)
    store(result)
    assert (Result.objects.count(), Trial.objects.count()) == (1, 2)


@pytest.mark.parametrize("order", [1, -1])
def test_the_version_with_more_trials_wins_in_either_order(order):
    early = make_result(status="partial")
    late = make_result(id=early.id, trials=(1, 2), throughput_bps=90e6)
    for result in [early, late][::order]:
        store(result)
    assert stored() == late


def test_a_version_that_would_lose_a_trial_is_refused():
    result = make_result(trials=(1, 2))
    store(result)
    with pytest.raises(UserError, match="lacks trials"):
        store(make_result(id=result.id, trials=(2, 3)))
    assert stored() == result


@pytest.mark.parametrize("other", ["origin", "submitter"])
def test_a_report_with_anothers_result_is_refused_whole(other):
    source = {"origin": "community", "submitter": make_user()}
    result = make_result()
    store(result, **source)
    source[other] = {"origin": "published", "submitter": make_user()}[other]
    with pytest.raises(UserError, match="someone else"):
        store(make_result(), make_result(id=result.id, throughput_bps=1e9), **source)
    assert stored() == result


def test_an_overlong_credit_is_explained():
    with pytest.raises(UserError, match="credit must be one line of 1 to 300"):
        store(make_result(), credit="x" * 301)
