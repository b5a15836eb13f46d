"""The playground in a real browser."""

import os
import re
import shutil
from contextlib import contextmanager

import pytest
from playwright.sync_api import expect, sync_playwright

from tests.app.scripted import chooser, noisy_denoiser, serving

CHROMIUM = os.environ.get("CHROMIUM") or shutil.which("chromium")
MARKUP = "<img src=x onerror=document.title='run'><b>bear</b>"

pytestmark = pytest.mark.skipif(not CHROMIUM, reason="needs chromium on PATH, or $CHROMIUM")
expect.set_options(timeout=240_000)


@pytest.fixture(scope="module")
def browser():
    with sync_playwright() as playwright:
        # No name resolves, so neither the page nor the browser can reach another host.
        offline = "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"
        yield playwright.chromium.launch(executable_path=CHROMIUM, args=[offline])


@contextmanager
def playground(browser, model, **settings):
    requested, faults = [], []
    with serving(model, **settings) as address, browser.new_page() as page:
        page.on("request", lambda request: requested.append(request.url))
        page.on("pageerror", lambda error: faults.append(error))
        page.goto(address)
        yield page
    assert all(url.startswith(address) for url in requested)
    assert not faults


def run(page, notation, constraint):
    expect(page.locator(".method").last).not_to_have_value("")
    page.fill("#prompt", "Which?")
    page.select_option("#notation", notation)
    page.fill("#constraint", constraint)
    page.click("#run")
    expect(page.locator("#run")).to_be_enabled()


def test_masking_beside_the_default_with_model_text_as_text(browser):
    model = chooser({"panda": 0.89, "panel": 0.01, MARKUP: 0.1})
    with playground(browser, model, api_key="sesame") as page:
        page.fill("#key", "sesame")
        page.press("#key", "Tab")
        page.fill("#max-tokens", "60")
        run(page, "choices", f"panel\n{MARKUP}")
        assert page.locator(".answer").all_text_contents() == ["panel", MARKUP]
        assert page.locator(".panel").last.locator(".dead").inner_text().startswith("p")
        assert page.locator(".panel img, .panel b").count() == 0
        assert page.title() == "Banister playground"

        assert page.locator(".answer.cut").count() == 0

        page.fill("#max-tokens", "3")
        run(page, "regex", "[a-z]+")
        assert page.locator(".answer.cut").all_text_contents() == ["pan", "pan"]
        assert "Cut short" in page.locator(".status.error").last.inner_text()

        run(page, "regex", "(<b>")
        assert "(<b>" in page.locator(".status.error").first.inner_text()


def test_the_canvas_fills_in(browser):
    with playground(browser, noisy_denoiser()) as page:
        page.fill("#max-tokens", "8")
        run(page, "regex", "[a-z]{8}")
        panel = page.locator(".panel").last
        answer = panel.locator(".answer").inner_text()
        assert re.fullmatch("[a-z]{8}", answer)
        assert panel.locator(".slot").all_text_contents() == list(answer)
