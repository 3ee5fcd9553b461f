"""GitHub's side is a stand-in on loopback, which answers as GitHub's documentation says."""

import json
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qsl, urlencode, urlsplit

import pytest
from playwright.sync_api import expect

from tests.support.mail import mail_to
from tests.support.services import quick_site

pytestmark = pytest.mark.slow

ANSWERS = {
    "/login/oauth/access_token": {"access_token": "a-token", "token_type": "bearer"},
    "/api/v3/user": {"id": 7, "login": "tunnelbench-lab"},
    "/api/v3/user/emails": [{"email": "grace@example.org", "primary": True, "verified": True}],
}


class GitHub(BaseHTTPRequestHandler):
    def do_GET(self):
        url = urlsplit(self.path)
        query = dict(parse_qsl(url.query))
        if url.path == "/login/oauth/authorize":
            self.send_response(302)
            answer = urlencode({"code": "a-code", "state": query["state"]})
            self.send_header("Location", f"{query['redirect_uri']}?{answer}")
        else:
            self.rfile.read(int(self.headers.get("Content-Length", 0)))
            self.send_response(200)
            self.send_header("Content-Type", "application/json")
        self.end_headers()
        self.wfile.write(json.dumps(ANSWERS.get(url.path)).encode())

    do_POST = do_GET


@pytest.fixture
def site(tmp_path):
    with ThreadingHTTPServer(("127.0.0.1", 0), GitHub) as github:
        threading.Thread(target=github.serve_forever, daemon=True).start()
        env = {
            "TUNNELBENCH_GITHUB_URL": f"http://127.0.0.1:{github.server_port}",
            "TUNNELBENCH_GITHUB_CLIENT_ID": "an-id",
            "TUNNELBENCH_GITHUB_CLIENT_SECRET": "a-secret",
        }
        with quick_site(tmp_path / "home", env=env) as running:
            yield running
        github.shutdown()


def press(page, name):
    page.get_by_role("button", name=name, exact=True).click()


def test_people_join_by_mail_or_github_come_back_to_their_page_and_can_leave(site, page):
    site.wait_for_output(f"Mail goes to files in {site.home / 'mail'}")
    page.goto("/models/")
    page.get_by_role("link", name="Sign up").click()
    page.get_by_label("User name").fill("ada")
    page.get_by_label("Mail address").fill("ada@example.org")
    page.get_by_label("Password").fill("a long phrase")
    press(page, "Sign up")
    page.goto(mail_to(site, "ada@example.org").link)
    press(page, "Confirm")
    expect(page).to_have_url(f"{site.url}/models/")

    page.goto("/accounts/delete/")
    press(page, "Delete my account")
    page.get_by_label("Password").fill("a long phrase")
    press(page, "Confirm")
    expect(page.get_by_text("Your account is deleted.")).to_be_visible()

    page.goto("/accounts/login/?next=/tunnels/")
    press(page, "Continue with GitHub")
    press(page, "Sign up")
    expect(page.get_by_text("could pass for the lab")).to_be_visible()
    page.get_by_label("User name").fill("grace")
    press(page, "Sign up")
    expect(page).to_have_url(f"{site.url}/tunnels/")

    page.context.clear_cookies()
    page.goto("/accounts/login/?next=/accounts/")
    press(page, "Continue with GitHub")
    expect(page.get_by_text("grace: contributor.")).to_be_visible()
