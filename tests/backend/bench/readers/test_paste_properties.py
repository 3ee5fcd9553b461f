"""No input crashes a reader or the redaction, and what is read can be stored."""

import json
import re
from contextlib import suppress
from dataclasses import asdict

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from backend.bench.documents import decode
from backend.bench.errors import UserError
from backend.bench.readers.paste import read_paste
from backend.bench.uploads.limits import unpacked
from backend.bench.uploads.redaction import public_text
from tests.support.tool_output import SAMPLES

TEXTS = [
    each.text if path.suffix == ".gz" else decode(unpacked(path.read_bytes()))[-6000:]
    for path in SAMPLES
    for each in read_paste(path.read_bytes()).readings[:1]
]
LINES = sorted({line for text in TEXTS if '"' not in text for line in text.splitlines()})
DOCUMENTS = [text for text in TEXTS if text.startswith("{\n") and text.rstrip().endswith("}")]
ODD_TEXT = [
    "",
    "0",
    "-1",
    "nan",
    "1e999",
    "9" * 18,
    "9" * 5000,
    "\0",
    "\ud800",
    "\u0663",
    "\n",
    "{",
    '"',
    "[",
    "*",
]
ODD_JSON = [
    "null",
    "true",
    "[]",
    "{}",
    "[{}]",
    '"x"',
    '"\\ud800\\u0000"',
    "NaN",
    "-nan",
    "1e999",
    "-1",
    "0",
    "9" * 400,
]


def check(text):
    public_text(text).encode()
    with suppress(UserError):
        for reading in read_paste(text.encode(errors="surrogatepass")).readings:
            stored = json.dumps(asdict(reading), allow_nan=False, default=str, ensure_ascii=False).encode()
            assert b"\\u0000" not in stored.replace(b"\\\\", b"")
            assert reading.outcome == "failed" or reading.measurements or reading.cipher_speeds_bps
            for each in reading.measurements:
                assert all(value >= 0 for value in asdict(each).values() if isinstance(value, int | float))
                assert 0 not in (each.receiver_bps, each.sender_bps, each.streams, each.duration_s)
                assert (each.loss_percent or 0) <= 100


@given(st.binary(max_size=300), st.sampled_from([b"", b"\x1f\x8b\x08", b"\xff\xfe"]))
def test_any_bytes(data, mark):
    with suppress(UserError):
        assert all(each.outcome == "failed" for each in read_paste(mark + data).readings)


@pytest.mark.slow
@settings(max_examples=100)
@given(st.sampled_from(TEXTS), st.randoms(use_true_random=True), st.booleans())
def test_damaged_samples(text, random, is_cut):
    words = re.split(r"([0-9.]+|\s)", text)
    for _ in range(random.randint(1, 12)):
        words[random.randrange(len(words))] = random.choice(ODD_TEXT)
    check("".join(words[: random.randrange(len(words))] if is_cut else words))


@pytest.mark.slow
@settings(max_examples=100)
@given(st.lists(st.sampled_from(LINES), max_size=30))
def test_lines_in_any_order(lines):
    check("\n".join(lines))


@pytest.mark.slow
@settings(max_examples=100)
@given(st.sampled_from(DOCUMENTS), st.randoms(use_true_random=True))
def test_json_with_wrong_types(text, random):
    def damaged(value):
        if random.random() < 0.08:
            return random.choice(ODD_JSON)
        if isinstance(value, dict):
            return "{" + ",".join(f'"{key}":{damaged(each)}' for key, each in value.items()) + "}"
        return f"[{','.join(map(damaged, value))}]" if isinstance(value, list) else json.dumps(value)

    check(damaged(json.JSONDecoder().raw_decode(text.replace("-nan", "null"))[0]))
