import io
import json
import logging
import os

import pytest
from hypothesis import example, given
from hypothesis import strategies as st
from structlog.contextvars import bound_contextvars

from backend.common import logs

FORGERY = 'x\n2030-01-01T00:00:00.000Z ERROR a: b\r\x1b[2J\u2028\x85{"level": "error"}\ud800'


def written(formatter, message, **options):
    stream = io.StringIO()
    logger, handler = logging.Logger("test"), logging.StreamHandler(stream)
    handler.setFormatter(formatter)
    logger.addHandler(handler)
    logger.warning("%s", message, **options)
    return stream.getvalue()


@given(st.text())
@example(FORGERY)
def test_no_text_makes_a_second_line(text):
    with bound_contextvars(site=text):
        [as_json] = written(logs.formatter("json"), text, exc_info=ValueError(text)).splitlines()
        first, *traceback = written(logs.formatter("text"), text, exc_info=ValueError(text)).splitlines()
    assert (json.loads(as_json)["message"], json.loads(as_json)["site"]) == (text, text)
    assert as_json.isprintable()
    assert first.isprintable()
    assert all(line.startswith("    ") and line.isprintable() for line in traceback)


def test_context_nests_and_ends():
    with bound_contextvars(site="north"), bound_contextvars(job_id=7):
        inside = json.loads(written(logs.formatter("json"), "starts"))
    assert inside.items() >= {"level": "warning", "logger": "test", "site": "north", "job_id": 7}.items()
    assert "job_id" not in json.loads(written(logs.formatter("json"), "idle"))


@pytest.mark.parametrize(
    ("message", "secret"),
    [
        ("Internal Server Error: /accounts/password/reset/key/1-{}/", "c9x-0a1b"),
        ("Forbidden (CSRF cookie not set.): /accounts/confirm-email/{}/", "MQ:1tX:a-b_c"),
        ("Error handling request GET /accounts/github/login/callback/?code={}&state=x", "f00d"),
        ("Error: /api/v1/submissions/{}/report", "0b9d6a56-53b4-4d0c-9d0c-2b0f4f5a6e77"),
        ("Invalid HTTP header: 'Bearer tunnelbench_{}'", "a-_" * 14 + "a"),
        ("Cannot connect to redis://:{}@localhost:6379/0", "hun@ter2"),
    ],
)
def test_secrets_are_masked_in_messages_and_tracebacks(message, secret):
    text = message.format(secret)
    for formatter in (logs.formatter("json"), logs.formatter("text")):
        line = written(formatter, text, exc_info=ValueError(text))
        assert secret[-4:] not in line.partition("test")[2].replace(str(os.getpid()), "")
        assert line.count("***") == 2


@pytest.mark.parametrize("line", ["FATAL: no space", "[1]", "7", '{"other": 1}', "null"])
def test_a_foreign_line_is_read_as_it_is(line):
    assert logs.readable(line) == line


def test_a_json_line_is_read_as_text():
    line = written(logs.formatter("json"), "It broke", exc_info=KeyError("job"))
    assert logs.readable(line).endswith("Z WARNING test: It broke\n    KeyError: 'job'")
