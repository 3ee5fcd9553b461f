"""A model that is only one contributor's word, and what confirms it."""

import io

import pytest

from backend.bench.devices.facts import Model
from backend.inventory.models import HardwareModel
from backend.inventory.services import catalogue
from backend.results.aggregates import refresh
from backend.results.aggregates.models import StaleGroup
from backend.results.dump import dump_lines, import_dump
from backend.results.models import Result
from backend.submissions import services
from backend.submissions.people.services import delete_account
from tests.support.moderation import contributor, draft, sent
from tests.support.ranking import measured
from tests.support.submitting import client_of


@pytest.fixture(autouse=True)
def _site(db, settings):
    settings.REVIEW_FIRST_SUBMISSION = False


def is_confirmed(name="Novel"):
    refresh.refresh_all()
    return HardwareModel.objects.get(name=name).confirmed


def test_a_second_person_confirms_a_model_while_their_result_is_public():
    first = sent(measured("Novel", 100))
    sent(measured("Novel", 101), author=first.author)
    assert not is_confirmed()
    second = sent(measured("Novel", 102))
    assert is_confirmed()
    second.results.update(visibility="held")
    assert not is_confirmed()
    second.results.update(visibility="public")
    assert is_confirmed()
    services.withdraw(second, by=second.author)
    assert not is_confirmed()


def test_ones_own_result_by_way_of_a_dump_confirms_nothing():
    first = sent(measured("Novel", 100))
    dump = "".join(dump_lines()).encode()
    services.withdraw(first, by=first.author)
    sent(measured("Novel", 101), author=first.author)
    import_dump(io.BufferedReader(io.BytesIO(dump)))
    assert (Result.objects.values("voter").distinct().count(), is_confirmed()) == (2, False)


def test_two_people_stay_two_when_they_leave_their_results_behind():
    for each in (sent(measured("Novel", 100)), sent(measured("Novel", 101))):
        delete_account(each.author, withdraw_results=False)
    assert is_confirmed()


@pytest.mark.parametrize("way", ["confirm", "correct", "merge", "lab"])
def test_a_moderator_or_the_lab_confirms_and_every_group_is_derived_again(way):
    sent(measured("Novel", 100), measured("Novel", 90, direction="upload"), measured("Twin", 80))
    assert not is_confirmed()
    novel, twin = HardwareModel.objects.order_by("name").values_list("pk", flat=True)
    by = contributor(is_moderator=True)
    {
        "confirm": lambda: catalogue.confirm(novel, by=by),
        "correct": lambda: catalogue.correct(novel, {"cores": 2}, by=by, keep_old_name=True),
        "merge": lambda: catalogue.merge(twin, into_pk=novel, by=by),
        "lab": lambda: catalogue.record_model(Model(name="Novel"), virtual=False),
    }[way]()
    assert (
        StaleGroup.objects.filter(model_id=novel).exclude(category="").values("category").distinct().count()
        == 2
    )
    assert is_confirmed()


def test_the_author_is_told_that_the_model_is_unconfirmed_and_what_confirms_it():
    def is_told(submission):
        text = client_of(submission.author).get(submission.get_absolute_url()).text
        return {each in text for each in ("once its model is confirmed", "once a second person publishes")}

    assert is_told(draft(measured("Novel", 100))) == {True}
    first = sent(measured("Novel", 100))
    assert is_told(first) == is_told(draft(measured("Novel", 101), author=first.author)) == {True}
    assert is_told(draft(measured("Novel", 102))) == {False}
    sent(measured("Novel", 102))
    assert is_told(first) == {False}
