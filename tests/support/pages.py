"""A lab with one of everything, for tests of the pages. Every figure in it is made up."""

import base64
import html
import json
import re
from types import SimpleNamespace

from backend.accounts.tokens import issue_token
from backend.bench.devices.facts import Facts
from backend.inventory.models import Errand, LabKey, Resource
from backend.inventory.services.catalogue import store_facts
from backend.jobs.models import Job, JobResult
from backend.jobs.plans.services import save_plan
from tests.support.records import NOON, make_device, make_plan, make_result, make_testbed, make_user, store

MANAGEMENT_ADDRESS = "198.18.99.7"
FEED = "http://198.18.99.1/packages"


def public_key(seed):
    blob = b"\0\0\0\x0bssh-ed25519\0\0\0\x20" + bytes([seed]) * 32
    return f"ssh-ed25519 {base64.b64encode(blob).decode()}"


def probed_device(*addresses, text="text", virtual=False, **fields):
    device = make_device(**{"address": MANAGEMENT_ADDRESS, "host_key": public_key(1)} | fields)
    interfaces = [
        {"name": f"eth{number} {text}", "up": True, "addresses": [f"{address}/24"]}
        for number, address in enumerate([*addresses, MANAGEMENT_ADDRESS, "127.0.0.1"])
    ]
    facts = Facts(
        model={"name": f"model {text}", "soc": text, "board_name": text},
        firmware={"distribution": f"firmware {text}", "description": text, "packages": {text: text}},
        virtual=virtual,
        openwrt=True,
        package_manager="opkg",
        feeds=[FEED],
        interfaces=interfaces,
        tools={"ip": "6", "iproute2": "6", "iperf3": text, "ping": ""},
    )
    store_facts(device, facts)
    return device


def make_job(testbed, plan=None, results=(), **fields):
    """`results` are the fields of each case's result, in the plan's order."""
    plan = plan or make_plan()
    job = Job.objects.create(
        testbed=testbed, plan=plan.model_dump(mode="json"), case_count=len(plan.cases), **fields
    )
    for case, result in zip(plan.cases, results, strict=False):
        about = {"tunnel": case.tunnel, "options": case.options, "traffic": case.traffic.kind}
        about |= {"direction": case.traffic.direction, "streams": case.traffic.streams}
        about |= {
            "settings": case.settings.given,
            "simultaneous": case.traffic.simultaneous,
            "topology": case.topology,
        }
        [row] = store(make_result(**about | result))
        JobResult.objects.create(job=job, case_number=case.number, result=row)
    return job


def charts_of(page):
    return json.loads(html.unescape(re.search(r'data-charts="([^"]+)"', page)[1]))


def make_lab(text="text", virtual=False):
    """`text` stands wherever a user or a device chooses the words."""
    LabKey.objects.create(public_key=public_key(9), encrypted_private_key=b"never read by a page")
    member, operator = make_user(), make_user(is_operator=True)
    own = {"text": text, "virtual": virtual, "notes": text}
    router = probed_device("198.18.1.1", "198.18.2.1", name=f"router {text}", **own)
    server = probed_device("198.18.2.2", name=f"server {text}", **own)
    client = probed_device("198.18.1.2", name=f"client {text}", **own)
    testbed = make_testbed(name=f"bed {text}", router=router, server=server, client=client)
    testbed.resources.add(Resource.objects.create(name=text))
    plan = save_plan(f"name: 'plan {text}'\ndescription: '{text}'\ntunnels: [none]\n", member)
    about = {"model": router.probed.model, "firmware": router.probed.firmware, "virtual": virtual}
    good = about | {"caveats": [{"code": "odd", "text": text}], "options": {text: text}}
    bad = about | {"status": "failed", "throughput_bps": None, "message": f"{text} `{text}`"}
    job = make_job(testbed, plan.to_bench(), [good, bad], owner=member, state="running", message=text)
    for kind in ("note", "command", "error"):
        job.log.create(at=NOON, kind=kind, text=text, output=text if kind == "command" else "")
    finding = {"subject": text, "outcome": "warning", "detail": text}
    Errand.objects.create(kind="check", testbed=testbed, state="finished", answer={"findings": [finding]})
    return SimpleNamespace(
        member=member,
        operator=operator,
        router=router,
        server=server,
        client=client,
        testbed=testbed,
        plan=plan,
        job=job,
        result=job.job_results.first().result,
        errand=Errand.objects.create(kind="probe", device=router, state="failed", message=text, log=text),
        token=issue_token(member, text)[0],
    )
