from html.parser import HTMLParser
from urllib.parse import urlencode

import pytest
import yaml
from django.http import QueryDict

from backend.bench.documents import read_document
from backend.bench.plans import Plan as BenchPlan
from backend.bench.tunnels import tunnels
from backend.common.installation.presets import presets
from backend.jobs.models import Plan
from backend.jobs.plans.builder import Draft, option_fields, traffic_fields, word_for
from backend.jobs.plans.services import load_presets, save_plan

pytestmark = pytest.mark.usefixtures("fresh_site")

URL = "/plans/build/"
EVERYTHING = """\
name: '007'
description: "Two lines: <b>one</b>\\n# and another"
topology: [endpoint, forwarding]
tunnels:
  - none
  - {tunnel: openvpn, options: {transport: [tcp, udp], cipher: [aes-128-gcm, aes-256-gcm]}}
settings:
  - {}
  - {link_mtu: [null, 1600], firewall: off, tunnel_gro: [null], ip_version: 6}
traffic:
  - {kind: udp, rate_bps: [2000000, 1000000], direction: simultaneous, with_ping: yes}
  - {kind: udp-search, direction: upload, payload_bytes: [null]}
  - ping
design: {factors: [transport, cipher, rate_bps], fraction: 2}
cipher_speed: true
precision_percent: 2.5
budget_s: 30
duration_s: 1
warmup_s: 0
"""


class Submission(HTMLParser):
    """What a browser would post from a page's fields."""

    def __init__(self, page):
        super().__init__()
        self.data, self._name, self._takes_text = {}, None, False
        self.feed(page)

    def handle_starttag(self, tag, attrs):
        attrs = dict(attrs)
        if tag == "input" and (attrs.get("type") != "checkbox" or "checked" in attrs):
            self.data.setdefault(attrs["name"], []).append(attrs.get("value") or "")
        self._name = attrs.get("name", self._name)
        self._takes_text = tag == "textarea" or (tag == "option" and "selected" in attrs)

    def handle_data(self, data):
        if self._takes_text:
            self.data[self._name], self._takes_text = [data.removeprefix("\n").replace("\n", "\r\n")], False


def submit(client, page, action, changes=None, url=URL):
    return client.post(url, Submission(page.text).data | (changes or {}) | {"action": action})


def meaning(plan):
    """The order of a tunnel's options only numbers the cases."""
    return {(case.setup, case.traffic) for case in plan.cases}, plan.model_dump(exclude={"name", "tunnels"})


def test_a_plan_with_every_feature_passes_through_the_form_unchanged(lab, member):
    plan = save_plan(EVERYTHING, lab.member)
    before, url = plan.to_bench(), f"/plans/{plan.pk}/build/"
    assert submit(member, member.get(url), "save", url=url).url == f"/plans/{plan.pk}/"
    plan.refresh_from_db()
    assert plan.source != EVERYTHING
    assert (plan.name, meaning(plan.to_bench())) == ("007", meaning(before))


@pytest.mark.parametrize("name", presets())
def test_a_preset_passes_through_the_form_unchanged(member, name):
    load_presets()
    submit(member, member.get(URL, {"start": Plan.objects.get(name=name).pk}), "save")
    assert meaning(Plan.objects.get(name=f"copy of {name}").to_bench()) == meaning(presets()[name])


def test_every_tunnel_brings_a_field_for_each_option(member):
    page = submit(member, member.get(URL), "add every tunnel")
    assert [choice.tunnel for choice in page.context["content"].tunnels] == list(tunnels())
    for number, tunnel in enumerate(tunnels().values(), start=1):
        for name in tunnel.options.model_fields:
            assert f'name="tunnels-{number}-{name}"' in page.text


@pytest.mark.parametrize("tunnel", [name for name in tunnels() if option_fields(name)])
def test_each_choice_of_an_option_reaches_the_yaml_as_itself(tunnel):
    for field in option_fields(tunnel):
        ticks = {"tunnels": tunnel, f"tunnels-1-{field.name}": [word_for(each) for each in field.choices]}
        if len(field.choices) > 1:
            source = Draft.posted(QueryDict(urlencode(ticks, doseq=True))).to_yaml()
            assert yaml.safe_load(source)["tunnels"][0]["options"] == {field.name: list(field.choices)}


def test_each_kind_of_traffic_offers_only_what_it_takes():
    names = {kind: {field.name for field in fields} for kind, fields in traffic_fields().items()}
    assert names["ping"] == {"payload_bytes"}
    assert names["udp"] - names["tcp"] == {"rate_bps"}
    assert names["tcp"] - names["udp"] == {"streams"}


def test_removing_an_item_leaves_the_others_their_values(member):
    page = submit(member, member.get(URL), "add tunnels", {"new-tunnels": "openvpn"})
    page = submit(member, page, "remove tunnels 1", {"tunnels-2-transport": "tcp"})
    [choice] = submit(member, page, "preview").context["content"].tunnels
    assert (choice.tunnel, choice.options) == ("openvpn", {"transport": ["tcp"]})


@pytest.mark.parametrize(
    ("change", "refusal"),
    [
        ({"traffic-1-streams": "1, many"}, "not &#x27;many&#x27;"),
        ({"repeats": "1 000"}, "Write digits alone"),
        ({"design-factors": "streams"}, "at least 2 items"),
        ({"topology": "ring"}, "not &#x27;ring&#x27;"),
        ({"name": "plan text"}, "already"),
    ],
)
def test_a_refusal_is_shown_and_the_input_is_kept(member, change, refusal):
    typed = change | {"description": "worth keeping"}
    page = submit(member, member.get(URL), "save", typed)
    assert refusal in page.text
    assert {name: Submission(page.text).data[name][0] for name in typed} == typed
    assert Plan.objects.filter(preset=False).count() == 1


def test_the_preview_follows_the_order_of_ticking(member):
    ticks = {"topology": ["forwarding", "endpoint"], "topology.order": "endpoint loopback forwarding"}
    page = submit(member, member.get(URL), "", ticks, url="/plans/preview/")
    assert "topology: [endpoint, forwarding]" in page.text
    assert "<dt>Cases</dt><dd>4</dd>" in page.text


def test_the_draft_goes_on_in_the_yaml_editor(lab, member):
    url = f"/plans/{lab.plan.pk}/build/"
    page = submit(member, member.get(url), "yaml", {"repeats": "7"}, url=url)
    assert f'action="/plans/{lab.plan.pk}/edit/"' in page.text
    assert read_document(BenchPlan, Submission(page.text).data["source"][0], "The plan").repeats == 7


def test_a_preset_is_not_rebuilt(operator):
    load_presets()
    assert operator.get(f"/plans/{Plan.objects.get(name='first').pk}/build/").status_code == 403


def test_a_plans_page_shows_its_design(lab, member):
    page = member.get(f"/plans/{save_plan(EVERYTHING, lab.member).pk}/")
    assert "<code>I = ABC</code>" in page.text
    assert page.context["factors"][0] == ("A", "transport", ["tcp", "udp"])
