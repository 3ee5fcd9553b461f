"""What is public is the last approved preview, whatever authors and moderators do."""

import contextlib
import random

import pytest
from django.db.models import Q

from backend.bench.errors import UserError
from backend.inventory.models import HardwareModel
from backend.inventory.services import catalogue
from backend.results.export import to_result
from backend.results.models import Result
from backend.submissions import services
from backend.submissions.models import Submission
from backend.submissions.people.services import delete_account
from backend.submissions.preview import preview_context
from tests.support.interpreting import tcp_run
from tests.support.records import make_result
from tests.support.submitting import (
    ANSWERS,
    accept_suggestions,
    client_of,
    contributor,
    draft_of,
    report_upload,
    sent_by,
    wg_bench_paste,
)
from tests.support.threads import all_at_once

TOO_FAST = {"throughput_bps": 940e6, "conditions": {"link_speed_bps": 10**8}}


def send(author, data, corrects=None, **answers):
    return services.send(accept_suggestions(draft_of(author, data, corrects), **answers), by=author)


def public():
    return [(str(each.model), round(each.throughput_bps / 1e6)) for each in Result.objects.visible()]


@pytest.mark.parametrize(
    "first", [wg_bench_paste("Acme R100", 50), tcp_run(50).encode()], ids=["named", "typed"]
)
@pytest.mark.parametrize(
    "second",
    [wg_bench_paste("Bolt B200", 60), report_upload(model={"name": "Bolt B200"}, throughput_bps=60e6)],
    ids=["paste", "report"],
)
def test_a_correction_goes_under_the_router_that_its_upload_names(author, first, second):
    send(author, second, send(author, first, **ANSWERS, soc="MT7621", virtual="yes"))

    assert public() == [("Bolt B200", 60)]
    assert not Result.objects.filter(Q(model__soc="MT7621") | Q(virtual=True))


def test_a_new_upload_that_names_no_router_inherits_it(author):
    first = send(author, tcp_run(50).encode(), **ANSWERS)

    inherited = draft_of(author, tcp_run(60).encode(), first).answers

    assert (inherited["model"], "tunnel" in inherited) == (ANSWERS["model"], False)


@pytest.mark.parametrize("keep_old_name", [True, False])
def test_a_correction_stays_under_the_model_that_a_moderator_corrected(author, moderator, keep_old_name):
    first = send(author, wg_bench_paste("Acme R100", 50))
    news = {"name": "Rocket 200", "soc": "MT7621", "board_names": []}
    model = catalogue.correct(first.results.get().model_id, news, by=moderator, keep_old_name=keep_old_name)

    for mbps in (60, 70):
        draft = draft_of(author, wg_bench_paste("Acme R100", mbps), Submission.objects.get(state="published"))
        assert preview_context(draft)["preview"]["rows"][0].model == model
        services.send(draft, by=author)

    assert (public(), HardwareModel.objects.get().soc) == ([(str(model), 70)], "MT7621")


@pytest.mark.parametrize("way", ["withdrawal", "deletion"])
def test_a_moderators_model_outlasts_its_results(author, moderator, client, way):
    first = send(author, wg_bench_paste("Acme R100", 50))
    model = catalogue.correct(
        first.results.get().model_id, {"name": "Rocket"}, by=moderator, keep_old_name=True
    )

    if way == "withdrawal":
        services.withdraw(first, by=author)
    else:
        delete_account(author, withdraw_results=True)

    assert client.get(f"/models/{model.pk}/").status_code == 200
    assert sent_by(contributor(), report_upload(model={"name": "ACME R-100"})).results.get().model == model


def test_withdrawing_a_waiting_correction_says_what_stays_public(author):
    client, first = client_of(author), sent_by(author)
    url = sent_by(author, report_upload(**TOO_FAST), first).get_absolute_url()
    assert "is withdrawn too" in client.get(f"{first.get_absolute_url()}withdraw/").text

    for page in (client.get(f"{url}withdraw/").text, client.post(f"{url}withdraw/", follow=True).text):
        assert "stays public" in page
        assert "None of its results" not in page
        assert "leave this site" not in page

    services.withdraw(first, by=author)
    assert "None of its results is public" in client.get(url).text


def test_an_abandoned_attempt_corrects_the_version_that_is_public_now(author):
    first = sent_by(author)
    attempt = sent_by(author, report_upload(**TOO_FAST), first)
    services.withdraw(attempt, by=author)
    sent_by(author, report_upload(throughput_bps=90e6), first)

    sent_by(author, report_upload(throughput_bps=80e6), attempt)

    assert [mbps for _, mbps in public()] == [80]


def test_answers_from_a_copy_that_others_overtook_are_refused(author):
    draft = draft_of(author, tcp_run(50).encode())
    same, other = Submission.objects.get(), Submission.objects.get()
    services.answer(draft, {"tunnel": "gre"})

    services.answer(same, {"tunnel": "gre"})
    with pytest.raises(UserError, match="Send them again"):
        services.answer(other, {"topology": "loopback"})

    assert Submission.objects.get().answers == {"tunnel": "gre"}


@pytest.mark.slow
@pytest.mark.django_db(transaction=True)
def test_answers_sent_at_once_are_each_kept_or_refused(author):
    url = f"/api/v1/submissions/{draft_of(author, tcp_run(50).encode()).pk}"
    waiting = [(client_of(author), key) for key in ("model", "firmware", "tunnel", "topology")]

    def answer_one():
        client, key = waiting.pop()
        return key, client.patch(url, {"answers": {key: ANSWERS[key]}}, "application/json").status_code

    statuses = dict(all_at_once(answer_one, 4))

    assert {key for key in statuses if statuses[key] == 200} == set(Submission.objects.get().answers) != set()
    assert max(statuses.values()) < 500


class Site:
    """Acts at random, and keeps its own account of what must be public."""

    NAMES = ("Acme R100", "ACME R-100", "Bolt B200", "Bolt B200 v2")

    def __init__(self, seed, moderator):
        self.random, self.moderator = random.Random(seed), moderator
        self.authors = [contributor(), contributor()]
        self.origin, self.previewed, self.public, self.moderated = {}, {}, {}, set()
        self.corrections = 0

    def pick(self, *states):
        ids = Submission.objects.filter(state__in=states, author__isnull=False).order_by("created_at")
        return self.random.choice(list(ids) or [None])

    def upload(self):
        name, mbps = self.random.choice(self.NAMES), self.random.randrange(50, 150)
        result = make_result(trials=(), model={"name": name}, throughput_bps=mbps * 1e6)
        too_fast = make_result(trials=(), model={"name": name}, **TOO_FAST | {"throughput_bps": mbps * 2e6})
        kinds = [wg_bench_paste(name, mbps), report_upload(result), report_upload(result, too_fast)]
        return self.random.choice([*((each, name) for each in kinds), (tcp_run(mbps).encode(), None)])

    def submit(self, original=None):
        data, name = self.upload()
        if original and self.random.random() < 0.3:
            data, name = bytes(original.upload), None
        draft, is_new = services.receive(
            data, author=original.author if original else self.random.choice(self.authors), corrects=original
        )
        if is_new:
            self.origin[draft.pk] = self.origin[original.pk] if original else draft.pk
            accept_suggestions(draft, **{} if draft.report else ANSWERS)
            assert name in (None, str(draft.to_report().results[0].model))
            if self.random.random() < 0.7:
                self.send(draft)

    def correct(self):
        self.submit(self.pick("published", "held", "rejected", "withdrawn"))

    def answer(self):
        if draft := self.pick("draft"):
            services.answer(draft, {"model": self.random.choice(self.NAMES)})

    def send(self, draft=None):
        if draft := draft or self.pick("draft"):
            self.previewed[draft.pk] = draft.to_report().results
            with self.previewing(draft):
                services.send(draft, by=draft.author, previewed=draft.preview_digest)

    def approve(self):
        if held := self.pick("held"):
            with self.previewing(held):
                services.publish(held, by=self.moderator)

    @contextlib.contextmanager
    def previewing(self, submission):
        rows = preview_context(submission)["preview"]["rows"]
        yield
        if submission.state == "published":
            assert [each.result for each in rows] == self.previewed[submission.pk]
            stored = submission.results.in_bulk()
            for row in rows:
                model = stored[row.result.id].model
                assert model == row.model if row.model else str(model) == str(row.result.model)
            self.corrections += self.origin[submission.pk] in self.public
            self.public[self.origin[submission.pk]] = submission

    def reject(self):
        if held := self.pick("held"):
            services.reject(held, by=self.moderator, reason="No.")

    def withdraw(self):
        if sent := self.pick("held", "published"):
            services.withdraw(sent, by=self.random.choice([sent.author, self.moderator]), reason="No.")
            self.public = {key: each for key, each in self.public.items() if each != sent}

    def curate(self):
        if models := list(HardwareModel.objects.shown().order_by("pk")):
            one, other = self.random.choice(models), self.random.choice(models)
            if one == other:
                news = {"name": f"Z{self.random.randrange(999)}", "board_names": []}
                catalogue.correct(one.pk, news, by=self.moderator, keep_old_name=self.random.random() < 0.5)
            else:
                catalogue.merge(other.pk, into_pk=one.pk, by=self.moderator)
            self.moderated = self.moderated - {other.pk} | {one.pk}

    def check(self):
        def figures(results):
            return {each.id: each.model_dump(exclude={"model", "firmware"}) for each in results}

        expected = [each for submission in self.public.values() for each in self.previewed[submission.pk]]
        assert figures(map(to_result, Result.objects.visible())) == figures(expected)
        assert self.moderated <= set(HardwareModel.objects.shown().values_list("pk", flat=True))


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(3))
def test_after_any_steps_what_is_public_is_the_last_approved_preview(moderator, seed):
    site = Site(seed, moderator)
    steps = [site.submit, site.answer, site.send, site.reject, site.withdraw, site.curate]
    for _ in range(70):
        with contextlib.suppress(UserError):
            site.random.choice([*steps, *[site.correct] * 3, *[site.approve] * 2])()
        site.check()
    assert site.corrections
