"""The playground in a real browser."""

import json
import os
import re
import shutil
import threading
from contextlib import contextmanager

import pytest
from playwright.sync_api import expect, sync_playwright

from tests.app.scripted import chooser, noisy_denoiser, serving, uniform

CHROMIUM = os.environ.get("CHROMIUM") or shutil.which("chromium")
MARKUP = "<img src=x onerror=document.title='run'><b>bear</b>"
ANSWERS = {"panda": 0.6, "panel": 0.01, MARKUP: 0.1, '{"a":1}': 0.15, '{"a":2}': 0.05}
PHONE = {"width": 375, "height": 667}

pytestmark = pytest.mark.skipif(not CHROMIUM, reason="needs chromium on PATH, or $CHROMIUM")
expect.set_options(timeout=240_000)


@pytest.fixture(scope="module")
def browser():
    with sync_playwright() as playwright:
        # No name resolves, so neither the page nor the browser can reach another host.
        offline = "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"
        yield playwright.chromium.launch(executable_path=CHROMIUM, args=[offline])


@contextmanager
def visiting(browser, address):
    requested, faults = [], []
    with browser.new_page(viewport=PHONE) as page:
        page.set_default_timeout(240_000)
        page.on("request", lambda request: requested.append(request.url))
        page.on("pageerror", lambda error: faults.append(error))
        page.goto(address)
        yield page
        assert page.evaluate("document.documentElement.scrollWidth") <= PHONE["width"]
    assert all(url.startswith(address) for url in requested)
    assert not faults


@pytest.fixture(scope="module")
def shared_page(browser):
    with serving(chooser(ANSWERS)) as address, visiting(browser, address) as page:
        yield page


@pytest.fixture
def page(shared_page):
    shared_page.evaluate("localStorage.clear()")
    shared_page.reload()
    return shared_page


def run(page, notation, constraint):
    page.fill("#prompt", "Which?")
    page.select_option("#notation", notation)
    page.fill("#constraint", constraint)
    page.click("#run")
    expect(page.locator("#run")).to_be_enabled()


def answers(page):
    return page.locator(".answer").all_text_contents()


def marked(page):
    """The text in an editor before the mark, on its line, and the marked text."""
    line, mark = page.locator(".faulty"), page.locator(".faulty mark")
    expect(mark).to_be_in_viewport()
    return line.evaluate("line => line.firstChild.textContent"), mark.text_content()


def streaming(*events):
    body = "".join(f"data: {json.dumps(event)}\n\n" for event in events)
    return lambda route: route.fulfill(body=body)


def done(text, **fields):
    counts = {"tokens": 1, "passes": 1, "backtracks": 0}
    empty = {"fills": [], "cut": [], "confidence": {}, "warnings": []}
    return {"event": "Done", "text": text, "shortened": False} | counts | empty | fields


def run_with(page, handler):
    """Runs with `handler` in the server's place."""
    page.route("**/events", handler)
    page.click("#run")
    expect(page.locator("#run")).to_be_enabled()
    page.unroute("**/events")


def test_it_says_why_the_answers_differ_and_shows_model_text_as_text(page):
    run(page, "choices", f"panel\n{MARKUP}")
    assert answers(page) == ["panel", MARKUP]
    expect(page.locator(".answer").last).to_be_in_viewport()
    assert re.search(
        r"mask wrote “panel” because .* adaptive wrote “<img", page.inner_text("#verdict")
    )
    assert re.search("In red.*\n+p", page.locator(".search").last.inner_text())
    assert page.locator("main img, #results b").count() == 0
    assert page.title() == "Banister playground"

    assert "method='adaptive'" in page.inner_text("#snippet")
    page.select_option("#code-form", "command")
    page.select_option("#code-method", label="mask")
    assert "--method mask" in page.inner_text("#snippet")


RECORD = {"confidence": {"/a": 0.9, "/b": 0.2}}


@pytest.mark.parametrize(
    ("masked", "meant", "fields", "said"),
    [
        ('{"a":1,"b":"x"}', '{"a": 1}', RECORD, '"x" for b .* adaptive left out b .* only guessed'),
        ('{"a":1,"b":[2]}', '{"b":null,"a":1}', RECORD, r"\[…\] for b .* null for b .* guessed"),
        ('{"a":[1,2]}', '{"a":[1]}', RECORD, r"left out a/1 .* meant\.$"),
        ('{"a":"to Rome"}', '{"a":"to Oslo"}', RECORD, "“Rome” for a .* “Oslo” for a"),
        ('{"a":1,"b":2}', '{"b": 2, "a": 1}', RECORD, "same values"),
        ("a, b", "a; b", {}, "“a, b” .* “a; b”"),
        ("f" * 40 + "0", "f" * 40 + "1", {}, "“…f+0” .* “…f+1”"),
        ("no", "yes", {"shortened": True}, "of mask and adaptive, which may be why"),
    ],
    ids=["left out", "null", "item", "string", "order", "punctuation", "long word", "cut"],
)
def test_the_sentence_names_the_difference(page, masked, meant, fields, said):
    def answer(route):
        text = masked if route.request.post_data_json["method"] == "mask" else meant
        streaming(done(text, **fields))(route)

    run_with(page, answer)
    assert re.search(said, page.inner_text("#verdict"))


def test_only_the_default_methods_confidence_is_said_to_weigh_the_prompt(page):
    run_with(page, streaming(done('{"a":1,"b":2}', **RECORD)))
    notes = page.locator(".confidence").all_inner_texts()
    assert ["prompt mentions" in note for note in notes] == [False, True]


def test_each_value_has_its_confidence_and_a_cut_is_marked(page):
    assert page.input_value("#max-tokens") == ""
    run(page, "schema", '{"type": "object", "properties": {"a": {}}, "required": ["a"]}')
    assert page.locator(".confidence tr").last.inner_text().split() == ["a", "75%"]
    assert "same answer" in page.inner_text("#verdict")
    page.fill("#max-tokens", "3")
    run(page, "regex", "[a-z]+\n")
    assert page.locator(".answer.cut").all_text_contents() == ["pan", "pan"]
    assert "Cut short" in page.locator(".status.error").last.inner_text()


def test_old_answers_are_marked_or_cleared(page):
    run(page, "choices", "panda")
    page.fill("#prompt", "Another?")
    expect(page.locator("#stale")).to_be_visible()
    page.locator(".method").last.select_option("exact")
    assert answers(page) == ["", ""]
    run(page, "choices", "panda")
    page.select_option("#example", "A date")
    assert answers(page) == ["", ""]
    assert page.is_hidden("#code") and page.is_hidden("#stale")


def test_the_users_text_outlasts_a_reload_and_the_examples(page):
    original = page.input_value("#prompt")
    page.fill("#prompt", "Mine")
    page.select_option("#example", "A date")
    page.fill("#constraint", "mine+")
    page.reload()
    assert page.input_value("#constraint") == "mine+"
    page.select_option("#example", index=0)
    for expected in "Mine", original, "Mine":
        assert page.input_value("#prompt") == expected
        page.click("#restore")


def test_two_tabs_keep_each_others_text(page):
    page.fill("#prompt", "First")
    with page.expect_popup() as opened:
        page.evaluate("void open(location.href)")
    with opened.value as other:
        expect(other.locator("#prompt")).to_have_value("First")
        other.fill("#prompt", "Second")
        expect(page.locator("#prompt")).to_have_value("Second")
    page.fill("#seed", "1")
    page.reload()
    assert (page.input_value("#prompt"), page.input_value("#seed")) == ("Second", "1")


def test_text_that_the_browser_refuses_to_store_lasts_as_long_as_the_page(page):
    page.evaluate("() => { localStorage.__proto__.setItem = () => { throw new Error('full'); }; }")
    page.fill("#prompt", "Mine")
    page.select_option("#example", "A date")
    page.select_option("#example", index=0)
    assert page.input_value("#prompt") == "Mine"


def test_an_edit_of_the_original_overwrites_no_text(page):
    original = page.input_value("#prompt")
    page.fill("#prompt", "Mine")
    page.click("#restore")
    page.fill("#prompt", "Newer")
    page.fill("#seed", "1")
    page.reload()
    for expected in "Newer", "Mine", original, "Newer":
        assert page.input_value("#prompt") == expected
        page.click("#restore")


@pytest.mark.parametrize(
    ("notation", "lead", "slip", "rest", "said"),
    [
        ("schema", '{"anyOf": [{}, {"properties": {"a/b": {', '"tpye"', ': "null"}}}]}', "'type'"),
        ("schema", '{"properties": {"name": {}}, "required": [', '"nmae"', "]}", "'name'"),
        ("schema", '{"title": "' + "😀 far " * 30 + '" ', "x", "}", "not JSON"),
        ("regex", "ab", "(", "<b>", "missing )"),
        ("schema", '{"type": "object", ', '"propertes"', ': {"a": {}}}', "'properties'"),
        ("lark", 'start: %json {"properties": {"name": {}}, "required": [', '"nmae"', "]}", "name"),
    ],
    ids=["keyword", "required", "syntax", "regex", "properties", "schema in Lark"],
)
def test_a_slip_in_the_constraint_is_marked(page, notation, lead, slip, rest, said):
    page.fill("#max-tokens", "20")
    run(page, notation, lead + slip + rest)
    page.locator(".faulty").scroll_into_view_if_needed()
    assert marked(page) == (lead, slip)
    assert said in page.inner_text(".note:visible") and "^" not in page.inner_text(".note:visible")


def test_holes_are_never_dropped_and_their_slips_are_marked(page):
    page.click("#holes summary")
    page.fill("#template", "pa<|hole|>d<|hole>")
    run(page, "choices", "panda")
    assert marked(page) == ("pa<|hole|>d", "<|hole>")

    page.fill("#template", "x = 1\ny = <|hole|>\nz = ) + 1\nw = 2\n")
    run(page, "language", " Python")
    assert marked(page) == ("z = ", ")")

    page.fill("#template", "int f() {\n  int x =<|hole|>;\n  return x + ) 1;\n}\n")
    run(page, "language", "C++")
    assert marked(page) == ("  return x + ", ")")

    page.fill("#template", "pa<|hole|>da")
    page.click("#holes summary")
    run(page, "choices", "panda")
    assert answers(page) == ["panda", "panda"]
    assert page.locator(".answer mark").all_text_contents() == ["n", "n"]


@pytest.mark.parametrize("scheme", ["dark", "light"])
def test_fills_stand_out(page, scheme):
    def luminance(element, name):
        colour = element.evaluate("(each, name) => getComputedStyle(each)[name]", name)
        red, green, blue = ((int(part) / 255) ** 2.2 for part in re.findall(r"\d+", colour))
        return 0.2126 * red + 0.7152 * green + 0.0722 * blue + 0.05

    page.emulate_media(color_scheme=scheme)
    page.select_option("#example", "C++ with holes")
    run_with(page, streaming(done("", fills=["a", "b", "c"])))
    fill, answer = page.locator(".fill").last, page.locator(".answer").last
    ground = luminance(fill, "backgroundColor")
    for other in luminance(fill, "color"), luminance(answer, "backgroundColor"):
        assert max(ground / other, other / ground) > 4.5


def test_many_branches_make_a_short_list_and_a_cut_stream_is_reported(page):
    events = [
        {"event": kind, "text": f"try {number}.", "hole": 0}
        for number in range(33)
        for kind in ("Added", "Withdrawn")
    ]

    def answer_with(handler):
        run_with(page, handler)
        status = page.locator(".status").last
        expect(status).to_be_in_viewport()
        return status.inner_text()

    answer_with(streaming(*events, done("")))
    search = page.locator(".search").last
    assert search.locator("li:visible").all_inner_texts() == [f"try {n}." for n in range(5)]
    assert "28 more" in search.inner_text()
    assert "connection was cut" in answer_with(streaming(*events))
    assert "does not answer" in answer_with(lambda route: route.abort())


def test_a_key_typed_just_before_running_and_a_run_that_shows_progress(browser):
    released = threading.Event()
    model = uniform(lambda text: released.wait(240))
    with serving(model, api_key="sesame") as address, visiting(browser, address) as page:
        methods = []
        page.on("request", lambda sent: methods.append((sent.post_data_json or {}).get("method")))
        page.select_option("#example", "A choice")
        page.fill("#key", " sesame")
        page.press("#key", "Enter")
        expect(page.locator(".status").last).to_contain_text(re.compile("Running for [1-9]"))
        released.set()
        expect(page.locator("#run")).to_be_enabled()
        assert all(answers(page))
        assert list(filter(None, methods)) == ["mask", "adaptive"]
        page.select_option("#code-form", "curl")
        assert "$BANISTER_API_KEY" in page.inner_text("#snippet")


def test_the_canvas_fills_in(browser):
    with serving(noisy_denoiser()) as address, visiting(browser, address) as page:
        page.fill("#max-tokens", "8")
        run(page, "regex", "[a-z]{8}")
        assert re.fullmatch("[a-z]{8}", answer := answers(page)[-1])
        assert page.locator(".panel").last.locator(".slot").all_text_contents() == list(answer)
