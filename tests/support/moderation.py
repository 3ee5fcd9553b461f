"""Submissions for tests of moderation, made from results directly."""

import hashlib

from backend.bench.results.reports import Report
from backend.submissions.models import Submission
from backend.submissions.services import send
from tests.support.records import NOON, make_user


def contributor(**fields):
    return make_user(**{"is_lab_member": False} | fields)


def draft(*results, **fields):
    report = Report(created_at=NOON, results=list(results))
    upload = fields.pop("upload", report.model_dump_json().encode())
    defaults = {
        "upload": upload,
        "upload_sha256": hashlib.sha256(upload).hexdigest(),
        "upload_kind": "report",
        "description": "A report",
        "report": report.model_dump(mode="json"),
        "evidence": {str(each.id): "raw-output" if each.trials else "typed" for each in results},
        "result_count": len(results),
    }
    return Submission.objects.create(author=fields.pop("author", None) or contributor(), **defaults | fields)


def sent(*results, **fields):
    submission = draft(*results, **fields)
    return send(submission, by=submission.author)
