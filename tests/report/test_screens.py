"""Every part of the page on a phone and on a desk, in light and in the dark."""

import re
from itertools import combinations

import pytest

from tests.report.pages import PARTS

pytestmark = pytest.mark.slow

BOXES = """nodes => nodes.filter(node => node.checkVisibility() && node.textContent)
    .map(node => ({...node.getBoundingClientRect().toJSON(), text: node.textContent}))"""
LABELS = ".xtick text, .ytick text, .xtitle, .ytitle, .annotation-text, .legend > *, .map th"


def overlap(a, b):
    across = min(a["right"], b["right"]) - max(a["left"], b["left"])
    down = min(a["bottom"], b["bottom"]) - max(a["top"], b["top"])
    return across > 1 and down > 1


def brightness(page, selector, style):
    css = page.locator(selector).first.evaluate(f"node => getComputedStyle(node).{style}")
    return sum(map(int, re.findall(r"\d+", css)[:3])) / 3 / 255


@pytest.mark.parametrize("part", PARTS)
@pytest.mark.parametrize("width", [390, 1280])
def test_figures_are_on_screen_and_labels_do_not_collide(visit, reader, width, part):
    reader.page.set_viewport_size({"width": width, "height": 800})
    page = visit(part)
    boxes = page.locator(f"td, button, select, .tile, {LABELS}").evaluate_all(BOXES)
    assert boxes and [b["text"] for b in boxes if b["left"] < 0 or b["right"] > width] == []
    assert page.evaluate("document.documentElement.scrollWidth") <= width
    labels = page.locator(LABELS).evaluate_all(BOXES)
    assert [(a["text"], b["text"]) for a, b in combinations(labels, 2) if overlap(a, b)] == []


def test_the_header_covers_nothing(visit, reader):
    reader.page.set_viewport_size({"width": 390, "height": 500})
    page = visit("cases")
    page.click("#table td.name a >> nth=-1")
    for scrolled in (0, 200):
        page.evaluate(f"scrollBy(0, {scrolled})")
        header, part = page.locator("header, #history").evaluate_all(BOXES)
        assert header["bottom"] <= part["top"] and header["top"] == -scrolled


def test_it_follows_dark_mode(visit):
    page = visit("history")
    backgrounds = ("body", "#case-card", "#trend .main-svg")
    assert all(brightness(page, part, "backgroundColor") > 0.9 for part in backgrounds)
    page.emulate_media(color_scheme="dark")
    page.wait_for_function(
        "() => !document.querySelector('#trend .plot').layout.paper_bgcolor.startsWith('#ff')"
    )
    assert all(brightness(page, part, "backgroundColor") < 0.2 for part in backgrounds)
    assert brightness(page, "#case-title", "color") > 0.8
    assert brightness(page, "#trend .ytick text", "fill") > 0.8
