"""The manual is short, its links and paths lead somewhere, and its tables and examples fit the code."""

import re
from collections import Counter
from functools import cache
from pathlib import Path
from urllib.parse import unquote, urlsplit

import pytest
from markdown_it import MarkdownIt

from backend.bench.plans import Plan
from backend.bench.tunnels import tunnels
from tests import manual_tables
from tests.backend.bench.tunnels.test_tunnel_steps import routers_text

ROOT = Path(__file__).parents[1]
MANUAL = [ROOT / "README.md", *sorted((ROOT / "docs").rglob("*.md"))]
PAGES = [*MANUAL, ROOT / "CHANGELOG.md"]
FOLDERS = "backend|docker|docs|fixtures|frontend|migrations|tests|workers"
PATH = re.compile(rf"(?<![\w/.-])(?:{FOLDERS})/[\w/.*-]*(?<!\.)")
MODULE = re.compile(rf"-m ((?:{FOLDERS})[\w.]+)")


def name(page):
    return str(page.relative_to(ROOT))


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


@pytest.mark.parametrize("page", PAGES, ids=name)
def test_every_link_resolves(page):
    assert [link.geturl() for link in links(page) if not resolves(page, link)] == []


def test_the_index_lists_every_page():
    readme, index, *others = MANUAL
    assert index in {target(readme, link) for link in links(readme)}
    assert {target(index, link) for link in links(index)} == set(others)


@pytest.mark.parametrize("page", MANUAL, ids=name)
def test_every_path_in_the_repository_exists(page):
    text = page.read_text()
    paths = [each.replace("NAME", "*") for each in PATH.findall(text)]
    paths += [each.replace(".", "/") + ".py" for each in MODULE.findall(text)]
    assert [each for each in paths if not any(ROOT.glob(each))] == []


def test_every_page_that_the_source_names_exists():
    files = [each for folder in ("backend", "workers", "tests") for each in (ROOT / folder).rglob("*.py")]
    texts = (each.read_text() for each in [*files, ROOT / "docker-compose.yml"])
    named = {page for text in texts for page in re.findall(r"\bdocs/[\w/-]+\.md", text)}
    assert named
    assert named <= set(map(name, MANUAL))


def test_the_manual_stays_short():
    assert sum(len(page.read_text().split()) for page in MANUAL) < 35_000


def test_the_generated_tables_are_current():
    stale = [name(page) for page in MANUAL if manual_tables.current(page.read_text()) != page.read_text()]
    assert not stale, "Run `.venv/bin/python -m tests.manual_tables`."


def test_the_example_of_a_tunnel_can_be_planned_and_set_up(monkeypatch):
    [source] = [each.content for each in tokens(ROOT / "docs/how-to/extending.md") if each.info == "python"]
    module = {}
    exec(source, module)
    monkeypatch.setitem(tunnels(), "vxlan-gbp", module["TUNNEL"])

    assert {case.tunnel for case in Plan(name="plan", tunnels=["vxlan-gbp"]).cases} == {"vxlan-gbp"}
    assert "type vxlan id 1 gbp local 198.18.2.1 remote 198.18.2.2" in routers_text("vxlan-gbp")
