"""One browser for all tests of the dashboard, and one page for most."""

import shutil
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from threading import Thread

import pytest
from playwright.sync_api import sync_playwright

from tests.report.pages import Reader, rich_history, write_page


@pytest.fixture(scope="package")
def browser():
    chromium = shutil.which("chromium") or shutil.which("chromium-browser")
    if chromium is None:
        pytest.skip("chromium is not on PATH")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium)


@pytest.fixture(scope="package")
def rich_page(tmp_path_factory):
    return write_page(tmp_path_factory.mktemp("dashboard"), rich_history(), has_charts=True)


@pytest.fixture(scope="package")
def shared_reader(browser):
    return Reader(browser.new_page(permissions=["clipboard-read"]))


@pytest.fixture
def reader(shared_reader):
    """No page may raise an error, or ask for anything but itself."""
    shared_reader.page.set_viewport_size({"width": 1280, "height": 800})
    shared_reader.page.emulate_media(color_scheme="light")
    shared_reader.problems.clear()
    yield shared_reader
    assert shared_reader.problems == []


@pytest.fixture
def visit(reader, rich_page):
    """Opens a view of the rich page, from its file."""
    return lambda view="": reader.open(rich_page.as_uri(), view)


@pytest.fixture
def served_page(rich_page):
    handler = partial(SimpleHTTPRequestHandler, directory=rich_page.parent)
    with ThreadingHTTPServer(("127.0.0.1", 0), handler) as server:
        Thread(target=server.serve_forever).start()
        yield f"http://127.0.0.1:{server.server_port}/{rich_page.name}"
        server.shutdown()
