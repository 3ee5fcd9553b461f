"""The manual's links lead somewhere, and its example of a tunnel fits the code."""

import re
from collections import Counter
from functools import cache
from pathlib import Path
from urllib.parse import unquote, urlsplit

import pytest
from markdown_it import MarkdownIt

from backend.bench.plans import Plan
from backend.bench.tunnels import tunnels
from tests.backend.bench.tunnels.test_tunnel_steps import routers_text

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", ROOT / "CHANGELOG.md", *sorted((ROOT / "docs").glob("*.md"))]


@cache
def tokens(page):
    return MarkdownIt("commonmark").enable("table").parse(page.read_text())


def links(page):
    parts = [part for token in tokens(page) for part in token.children or ()]
    addresses = [urlsplit(each) for part in parts if (each := part.attrGet("href") or part.attrGet("src"))]
    return [each for each in addresses if not each.scheme]


def target(page, link):
    return (page.parent / unquote(link.path)).resolve() if link.path else page


def anchors(page):
    """As GitHub makes them."""
    seen = Counter()
    for opening, heading in zip(tokens(page), tokens(page)[1:], strict=False):
        if opening.type == "heading_open":
            text = "".join(part.content for part in heading.children)
            anchor = re.sub(r"[^\w -]", "", text.lower()).replace(" ", "-")
            yield f"{anchor}-{seen[anchor]}" if seen[anchor] else anchor
            seen[anchor] += 1


def resolves(page, link):
    file = target(page, link)
    return file.exists() and (not link.fragment or link.fragment in anchors(file))


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_every_link_resolves(page):
    assert [link.geturl() for link in links(page) if not resolves(page, link)] == []


def test_every_page_is_linked_from_another():
    linked = {target(page, link) for page in PAGES for link in links(page) if target(page, link) != page}
    assert [page.name for page in PAGES[1:] if page not in linked] == []


def test_the_example_of_a_tunnel_can_be_planned_and_set_up(monkeypatch):
    [source] = [each.content for each in tokens(ROOT / "docs/adding-a-tunnel.md") if each.info == "python"]
    module = {}
    exec(source, module)
    monkeypatch.setitem(tunnels(), "vxlan-gbp", module["TUNNEL"])

    assert {case.tunnel for case in Plan(name="plan", tunnels=["vxlan-gbp"]).cases} == {"vxlan-gbp"}
    assert "type vxlan id 1 gbp local 198.18.2.1 remote 198.18.2.2" in routers_text("vxlan-gbp")
