"""A site whose URL is https, behind the proxy that ends TLS."""

import os
import runpy
import subprocess
import sys

import pytest
from django.test import Client

from backend.accounts.models import User

SITE = {"TUNNELBENCH_SITE_URL": "https://bench.invalid", "TUNNELBENCH_TRUSTED_PROXIES": "1"}
PROXIED = {"Host": "bench.invalid", "X-Forwarded-Proto": "https", "X-Forwarded-For": "198.18.0.1"}


@pytest.fixture
def _https(settings, monkeypatch):
    for name, value in SITE.items():
        monkeypatch.setenv(name, value)
    for name, value in runpy.run_path(sys.modules["backend.config.settings"].__file__).items():
        if name.startswith(("SECURE_", "SESSION_", "CSRF_", "SITE_", "ALLOWED_", "TRUSTED_")):
            setattr(settings, name, value)


@pytest.mark.slow
def test_djangos_deployment_check_is_clean():
    command = [sys.executable, "-m", "workers.cli", "manage", "check", "--deploy", "--fail-level", "WARNING"]
    done = subprocess.run(command, env=os.environ | SITE, capture_output=True, text=True, check=False)
    assert (done.returncode, done.stdout) == (0, "System check identified no issues (2 silenced).\n"), (
        done.stderr
    )


@pytest.mark.usefixtures("_https")
def test_plain_http_leads_to_the_sites_url_except_for_the_health_check():
    for headers in (PROXIED | {"X-Forwarded-Proto": "http"}, {"Host": "127.0.0.1:8000"}):
        response = Client(headers=headers).get("/results/?page=2")
        assert (response.status_code, response.url) == (301, "https://bench.invalid/results/?page=2")
    for probe in ("/healthz", "/readyz"):
        assert Client(headers={"Host": "127.0.0.1:8000"}).get(probe).status_code == 200


@pytest.mark.usefixtures("_https")
def test_a_login_through_the_proxy_gets_hsts_and_only_secure_cookies():
    User.objects.create_user("ada", password="the right one")
    browser = Client(headers=PROXIED | {"Origin": SITE["TUNNELBENCH_SITE_URL"]}, enforce_csrf_checks=True)
    page = browser.get("/accounts/login/")
    assert page["Strict-Transport-Security"] == "max-age=31536000"
    assert (page["X-Frame-Options"], page["X-Content-Type-Options"]) == ("DENY", "nosniff")
    form = {"login": "ada", "password": "the right one", "csrfmiddlewaretoken": page.context["csrf_token"]}
    assert browser.post("/accounts/login/", form).status_code == 302
    assert {(each["secure"], each["samesite"]) for each in browser.cookies.values()} == {(True, "Lax")}
    assert browser.cookies["sessionid"]["httponly"]


def test_a_plain_site_is_not_sent_to_https(client):
    response = client.get("/accounts/login/")
    assert (response.status_code, response.get("Strict-Transport-Security")) == (200, None)
