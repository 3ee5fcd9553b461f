import os
import re
import runpy

import pytest
from click.testing import CliRunner

from backend.common.installation import paths, variables
from workers.cli.main import main

SETTINGS = paths.ROOT / "backend/config/settings.py"


@pytest.mark.parametrize(
    ("name", "value"),
    [
        *(("LEASE_S", each) for each in ("30s", "0", "-1", "²", "9" * 5000)),
        ("KEEP_MAIL_DAYS", "99999999"),
        ("QUARANTINE_WAIT_DAYS", "nan"),
        ("REVIEW_FIRST_SUBMISSION", "ture"),
        ("LOG_FORMAT", "xml"),
        ("LAB_SITE", "North"),
        ("ALLOWED_HOSTS", "https://a.invalid"),
        ("EMAIL_FROM", "nobody"),
        *(
            ("SITE_URL", each)
            for each in ("a.invalid", "https://a.invalid/b", "https://a.invalid:x", "http://[")
        ),
        *(("DATABASE_URL", each) for each in ("sqlite:///x", "postgresql://u:hunter2@localhost")),
        *(
            ("DATABASE_URL", f"postgresql://u:{each}hunter2@localhost/x")
            for each in ("a/", "12/", "12?", "#")
        ),
        ("REDIS_URL", "redis://:hunter2@localhost/zero"),
        ("EMAIL_URL", "imap://u:hunter2@localhost"),
    ],
    ids=lambda text: text[:40],
)
def test_a_bad_value_gets_one_line_that_does_not_quote_it(name, value, tmp_path):
    environment = {f"TUNNELBENCH_{name}": value, "TUNNELBENCH_HOME": str(tmp_path / "home")}
    done = CliRunner().invoke(main, ["manage", "check"], env=environment)
    assert done.exit_code == 1
    assert re.fullmatch(f"Error: TUNNELBENCH_{name} must [^\n]+\n", done.output)
    assert "hunter2" not in done.output
    assert not (tmp_path / "home").exists()


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("DATABASE_URL", "postgresql://tunnelbench@/tunnelbench?host=/run/postgresql"),
        ("DATABASE_URL", "postgres://u:p%2F@ss@one.invalid:5432,two.invalid:5432/x?sslmode=require"),
        ("REDIS_URL", "rediss://:p@[::1]:6379/2"),
        ("EMAIL_FROM", "The lab <lab@a.invalid>"),
        ("ALLOWED_HOSTS", ".a.invalid,[::1],127.0.0.1"),
        ("SITE_URL", "https://a.invalid:8443/"),
        ("QUARANTINE_WAIT_DAYS", "0.5"),
    ],
)
def test_a_good_value_passes(monkeypatch, name, value):
    monkeypatch.setenv(f"TUNNELBENCH_{name}", value)
    assert variables.complaints() == {}


def test_each_variable_has_one_line_for_the_manual():
    for name, field in variables.Variables.model_fields.items():
        assert re.fullmatch(r".+\.", field.description or ""), name


@pytest.mark.parametrize(
    ("text", "meant"), [("", True), ("On", True), ("1", True), ("FALSE", False), ("no", False)]
)
def test_a_switch_is_read_as_meant_and_an_empty_variable_is_unset(monkeypatch, text, meant):
    monkeypatch.setenv("TUNNELBENCH_SIGNUP_OPEN", text)
    monkeypatch.setenv("TUNNELBENCH_LEASE_S", "")
    loaded = runpy.run_path(os.fspath(SETTINGS))
    assert (loaded["SIGNUP_OPEN"], loaded["LEASE_S"]) == (meant, 30)


def test_a_misspelt_name_is_matched_with_the_right_one():
    environment = dict.fromkeys(
        ["TUNNELBENCH_SITEURL", "tunnelbench_home", "TUNNELBENCH_ZZZ", "TUNNELBENCH_HOME"], ""
    )
    assert variables.unknown(environment) == {
        "TUNNELBENCH_SITEURL": "TUNNELBENCH_SITE_URL",
        "TUNNELBENCH_ZZZ": None,
        "tunnelbench_home": "TUNNELBENCH_HOME",
    }


def test_every_variable_that_is_read_or_documented_is_known():
    """Or `doctor` would call it a misspelling."""
    names = set()
    files = [
        "docs/**/*.md",
        "docker-compose.yml",
        "backend/config/*.py",
        "workers/cli/*.py",
        "workers/ops/launcher/*.py",
    ]
    for path in (path for pattern in files for path in paths.ROOT.glob(pattern)):
        names |= set(re.findall(r"TUNNELBENCH_[A-Z_]*[A-Z]\b", path.read_text()))
    assert variables.unknown(dict.fromkeys(names, "")) == {}
