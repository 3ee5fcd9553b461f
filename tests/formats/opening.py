"""Opens all that a site holds. A test runs it in the process of a restored site."""

import hashlib
import json
import sys

from django.apps import apps
from django.conf import settings
from django.test import Client

from backend.accounts.models import User
from backend.inventory.models import Device, Image
from backend.inventory.services import images, keys
from backend.jobs.models import Job, Plan
from backend.regressions.models import Subscription
from backend.results.aggregates import refresh
from backend.results.dump import dump_lines
from backend.results.ingest import class_again
from backend.submissions.models import Submission
from backend.submissions.upgrade import reread_uploads
from tests.support.walking import by_session, by_token


def statuses(addresses, user):
    browser, program = by_session(user), by_token(user)
    return {
        each: (program if each.startswith("/api/") else browser).get(each).status_code for each in addresses
    }


def secrets():
    return sorted(
        hashlib.sha256(keys.cipher().decrypt(bytes(value))).hexdigest()
        for table in apps.get_models()
        for field in table._meta.fields
        if field.name.startswith("encrypted_")
        for value in table.objects.values_list(field.name, flat=True)
    )


def contents():
    """What is stored as a document or in a file, as the code reads it."""
    documents = {
        "plans": [each.to_bench() for each in Plan.objects.order_by("pk")],
        "jobs": [each.bench_plan() for each in Job.objects.order_by("pk")],
        "subscriptions": [each.bench_plan() for each in Subscription.objects.order_by("pk")],
        "facts": [each.probed for each in Device.objects.exclude(facts=None).order_by("pk")],
        "submissions": [each.to_report() for each in Submission.objects.order_by("pk")],
    }
    kept = Image.objects.filter(is_kept=True).order_by("pk")
    return {name: [each.model_dump(mode="json") for each in found] for name, found in documents.items()} | {
        "results": [json.loads(line) for line in list(dump_lines())[1:]],
        "images": [[each.sha256, images.is_intact(each), sorted(images.feed_files(each))] for each in kept],
        "secrets": secrets(),
        "ssh_key": keys.lab_private_key().export_public_key().split()[1].decode(),
    }


def main():
    asked = json.load(sys.stdin)
    settings.ALLOWED_HOSTS.append("testserver")
    found = {"contents": contents()}
    reread_uploads()
    class_again()
    refresh.adopt_current_rules()
    refresh.refresh_all()
    found["pages"] = statuses(asked["pages"], User.objects.get(pk=asked["operator"]))
    board = (
        Client().get("/api/v1/leaderboard", {"tunnel": "pptp", "payload": "full", "q": "wr841n v9"}).json()
    )
    found["study_bps"] = [each["throughput_bps"] for each in board["items"]]
    print(json.dumps(found))
