"""Uses the page of a trace in headless Chromium, as a reader would."""

import re
import shutil

import numpy as np
import pytest
from playwright.sync_api import expect, sync_playwright
from snippets import define
from test_trace import double, mixed, strided, whole_numbers

import tilery
from tilery._trace import _page, _recording
from tilery.runtime.errors import OutOfBoundsError

MARKUP = "</script><img src=x onerror=alert(1)><!-- & {{ 1 + 1 }}"
expect.set_options(timeout=60_000)


def launch_all():
    double[(3,)](np.arange(20, dtype=np.float32) / 4, 20, BLOCK=8)
    with tilery.settings(target="sm_80"):
        strided[(1,)](whole_numbers(2048), np.zeros(256, np.float32), STRIDE=8)
        mixed[(2,)](whole_numbers(16, 16), np.zeros(16, np.float32), 2)
    with pytest.raises(OutOfBoundsError):
        double[(3,)](np.zeros(20, np.int32), 22, BLOCK=8)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(_recording, "WORK", 100_000)
        double[(4096,)](np.zeros(1 << 18, np.int64), 1 << 18, BLOCK=64)
    source = f"@tilery.jit(repr=lambda _: NAME)\ndef marked(out, TEXT: tl.constexpr):\n    tl.store(out, 1)  # {MARKUP}"
    define(source, NAME=MARKUP)["marked"][(1,)](np.zeros(1, np.int32), MARKUP)


@pytest.fixture(scope="module")
def trace():
    with tilery.trace() as recorded:
        launch_all()
    return recorded


@pytest.fixture(scope="module")
def tab():
    with sync_playwright() as playwright:
        assert shutil.which("chromium"), "these tests need Debian's chromium"
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"))
        yield browser.new_page(viewport={"width": 1280, "height": 900}, offline=True)


@pytest.fixture
def page(tab):
    """Any error, dialog or request for another file fails the test."""
    mishaps = []
    listeners = {
        "pageerror": lambda error: mishaps.append(error.stack),
        "console": lambda message: mishaps.append(message.text),
        "dialog": lambda dialog: mishaps.append(dialog.dismiss()),
        "request": lambda request: (
            request.is_navigation_request() or request.url.startswith("data:") or mishaps.append(request.url)
        ),
    }
    for event, listener in listeners.items():
        tab.on(event, listener)
    yield tab
    for event, listener in listeners.items():
        tab.remove_listener(event, listener)
    assert not mishaps


@pytest.fixture
def visit(page, trace, tmp_path):
    def open_launch(launch):
        trace.save(tmp_path / "trace.html")
        page.goto(f"{(tmp_path / 'trace.html').as_uri()}#launch={launch}")
        expect(page.locator("body")).to_have_attribute("data-launch", str(launch))

    return open_launch


def cells(page, within="#cards"):
    return page.locator(f"{within} .lens td").all_inner_texts()


def figures(page, line):
    return page.locator("#source tr", has_text=line).locator(".figure").all_inner_texts()


def test_picking_a_program_and_stepping_shows_its_values_and_its_memory(page, visit):
    visit(0)
    page.select_option("#program", label="2")
    page.keyboard.press("ArrowRight")
    assert cells(page) == [str(at) for at in range(16, 24)]
    page.click("#next")
    assert cells(page) == ["4", "4.25", "4.50", "4.75", "7", "7", "7", "7"]
    assert page.locator("#cards td.masked").count() == 4 and "tl.load" in page.inner_text("#source .current")
    assert "4 elements read from x_ptr, 4 masked off" in page.inner_text("#cards")
    page.hover("#cards .lens td >> nth=1")
    assert page.inner_text("#tip") == "[1] = 4.25\nat x_ptr + 17\nread"

    own, grid = page.locator("#tensors canvas").all()
    side = own.bounding_box()["width"] / 16
    for chart, (row, column), text in [
        (own, (1, 1), "x_ptr[17]\nread at this step"),
        (own, (1, 5), "x_ptr[21], past the end\nmasked off at this step"),
        (own, (0, 9), "x_ptr[9]\nnot touched"),
        (grid, (0, 9), "x_ptr[9]\nread, written by program 1\nClick to go to that program"),
    ]:
        chart.hover(position={"x": (column + 0.5) * side, "y": (row + 0.5) * side})
        assert page.inner_text("#tip") == text
    pixel = "(canvas, at) => [...canvas.getContext('2d').getImageData(at, at, 1, 1).data]"
    assert own.evaluate(pixel, 1.5 * side) == [47, 111, 214, 255]

    assert figures(page, "tl.store") == ["16 B", "8", "0.5"]
    page.click("#scope >> text=Whole grid")
    assert figures(page, "tl.store") == ["80 B", "24", "0.3"]
    grid.click(position={"x": 9.5 * side, "y": side / 2})
    assert cells(page)[:2] == ["2", "2.25"]


def test_a_gpu_target_shows_threads_coalescing_and_ptx(page, visit):
    visit(1)
    page.click("#source >> text=tl.load")
    assert figures(page, "tl.load")[3] == "13%" and figures(page, "tl.store")[3] == "100%"
    assert "32 sectors of 32 bytes, for the sake of 128 bytes" in page.inner_text("#cards")
    assert "tt.load" in page.inner_text("#listing") and "tt.store" not in page.inner_text("#listing")
    page.click("#stages >> text=PTX")
    assert "ld.global" in page.inner_text("#listing") and "st.global" not in page.inner_text("#listing")
    page.click("#views >> text=Threads")
    page.click("#next")
    assert cells(page)[:4] == ["t0", "t1", "t2", "t3"]

    page.select_option("#launch", index=2)
    page.click("#source >> text=tl.dot")
    assert re.search(r"requests to shared memory, with (no|[\d,]+) bank conflict", page.inner_text("#cards"))


def test_every_step_draws_in_every_view_and_a_watched_variable_follows(page, visit):
    visit(2)
    page.click("#source >> text=tl.zeros")
    page.click("#variables button:has-text('acc')")
    page.click("#source >> text=tl.dot")
    x = whole_numbers(16, 16)
    assert cells(page, "#variables")[:4] == [str(int(value)) for value in (x @ x)[0, :4]]
    sweep = """() => [...document.querySelectorAll('#views button').keys()].flatMap((view) => {
        document.querySelectorAll('#views button')[view].click();
        dispatchEvent(new KeyboardEvent('keydown', {key: 'Home'}));
        const texts = [];
        for (const next = document.getElementById('next'); !next.disabled; next.click())
            texts.push(document.body.innerText);
        return texts;
    })"""
    texts = page.evaluate(sweep)
    assert len(texts) == 3 * 14 and not [
        text for text in texts if re.search(r"undefined|NaN|null|\[object|false", text)
    ]


def test_a_failed_launch_opens_at_its_fault_and_a_sampled_one_says_so(page, visit):
    visit(3)
    assert "out-of-bounds load in program (2, 0, 0)" in page.inner_text("#notes")
    assert page.input_value("#program") == "2" and "2 out of bounds" in page.inner_text("#cards")
    page.select_option("#launch", index=4)
    expect(page.locator("#notes")).to_contain_text(re.compile(r"is sampled\. \d+ of its 4,096 programs ran"))
    page.click("#scope >> text=Whole grid")
    assert "≈2 MiB\nread" in page.inner_text("#totals")


def test_names_and_source_stay_text(page, visit):
    visit(5)
    for part in ("#launch", "#source", "#variables"):
        assert MARKUP in page.text_content(part)
    assert page.locator("img").count() == 0


def test_a_notebook_shows_the_same_page_in_a_frame(page, trace):
    from IPython.core.formatters import DisplayFormatter

    shown, _ = DisplayFormatter().format(trace)
    assert shown["text/plain"] == "<trace of 6 of 6 launches>"
    page.goto("about:blank")
    page.set_content(f"<p id='next'>A cell</p>{shown['text/html']}")
    frame = page.frame_locator("iframe")
    frame.locator("#next").click()
    expect(frame.locator("#cards .lens td")).to_have_text([str(at) for at in range(8)])
    assert page.inner_text("#next") == "A cell"


def test_a_page_of_another_version_or_of_no_launch_says_so(page, trace, monkeypatch):
    page.goto("about:blank")
    page.set_content(tilery.trace()._html())
    expect(page.locator("#notes")).to_have_text("No launch was recorded.")
    monkeypatch.setattr(_page, "VERSION", 2)
    page.goto("about:blank")
    page.set_content(trace._html())
    expect(page.locator("#notes")).to_contain_text("This trace has version 2")
