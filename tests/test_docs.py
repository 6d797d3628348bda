"""The manual's links lead somewhere, and its tutorial runs as it is printed."""

import re
import runpy
from pathlib import Path

import cv2
import pytest
from markdown_it import MarkdownIt

from tests.harness import Server

ROOT = Path(__file__).parents[1]
MANUAL = sorted((ROOT / "docs").glob("*.md"))


def tokens_of(page):
    return MarkdownIt().enable("table").parse(page.read_text())


def links_of(page):
    inline = [child for token in tokens_of(page) for child in token.children or ()]
    targets = [each.attrs.get("href") or each.attrs.get("src") for each in inline]
    return [target for target in targets if target and "://" not in target]


def anchors_of(page):
    """As GitHub makes them from the headings."""
    tokens = tokens_of(page)
    headings = [tokens[number + 1].content for number, token in enumerate(tokens) if token.type == "heading_open"]
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


@pytest.mark.parametrize("page", [ROOT / "README.md", ROOT / "CHANGELOG.md", *MANUAL], ids=lambda page: page.name)
def test_every_link_resolves(page):
    def resolves(link):
        path, _, anchor = link.partition("#")
        target = page.parent / path if path else page
        return target.exists() and (not anchor or anchor in anchors_of(target))

    assert [link for link in links_of(page) if not resolves(link)] == []


def test_the_readme_lists_every_page():
    assert {f"docs/{page.name}" for page in MANUAL} <= set(links_of(ROOT / "README.md"))


def test_the_tutorial_takes_a_recording_to_its_answers(tmp_path, monkeypatch):
    code = "\n".join(token.content for token in tokens_of(ROOT / "docs/tutorial.md") if token.info == "python")
    monkeypatch.chdir(tmp_path)
    Path("tutorial.py").write_text(code)
    runpy.run_path(ROOT / "examples/07_render_a_recording.py")
    with Server(tmp_path, verb="up") as system:
        monkeypatch.setenv("ACTIVEMEM_URL", system.url)
        monkeypatch.setenv("ACTIVEMEM_TOKEN", system.token)
        made = runpy.run_path("tutorial.py")
    assert made["mug"].position == pytest.approx((0.25, 0.1, 0.05), abs=0.05)
    assert cv2.imread("mug.png").shape == (480, 640, 3)
    happened = set(zip(made["episodes"].label, made["episodes"].type, strict=True))
    assert happened == {("mug", "appeared"), ("can", "appeared"), ("mug", "moved"), ("can", "removed")}
    assert "The can was removed" in made["reply"].text
