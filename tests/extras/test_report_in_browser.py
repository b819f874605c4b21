import os
import shlex
import shutil
from pathlib import Path

import numpy as np
import pytest
from playwright.sync_api import expect, sync_playwright

from clips import moving_objects
from maskshed.report import write_report
from maskshed.store.records import VideoRecord
from maskshed.store.writer import StoreWriter
from stores import commit

NAME = "<b>\"x'&.mp4"
QUIET = [
    "--disable-background-networking",
    "--disable-component-update",
    "--host-resolver-rules=MAP * ~NOTFOUND",
]


@pytest.fixture(scope="module")
def report(tmp_path_factory):
    folder = tmp_path_factory.mktemp("report")
    clip = moving_objects(50, (320, 180), objects=2)
    source = str(clip.write(folder / NAME))

    def dipping(frame, object_id):
        return 0.9 - 0.6 * np.exp(-(((frame - 30) / 4) ** 2)) * (object_id == 2)

    with StoreWriter(folder / "store") as writer:
        labels = {1: "</script><i>", 2: "boat"}
        writer.add(
            commit(writer, NAME, clip.truth, source=source, cuts=[20], names=labels, confidence=dipping)
        )
        writer.add(commit(writer, "sure.mp4", clip.truth, source=source))
        writer.add(writer.work("bad").commit(VideoRecord("bad.mp4", "/bad.mp4", "failed", "<u>no index</u>")))
        for number in range(9997):
            writer.add(
                writer.work("").commit(VideoRecord(f"{number}.mp4", "", "skipped", "no prompt names it"))
            )
    return write_report(folder / "store", folder / "report", overlays=1).index


@pytest.fixture(scope="module")
def browser():
    chromium = shutil.which("chromium") or shutil.which("chromium-browser") or shutil.which("google-chrome")
    assert chromium, "these tests need Chromium on the PATH"
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium, args=QUIET)


@pytest.fixture
def page(browser, report, request):
    """A script error, failed load or use of the network fails. SCREENSHOTS may name a folder for pictures."""
    page, faults = browser.new_page(viewport={"width": 1200, "height": 900}), []
    page.on("pageerror", faults.append)
    page.on("console", lambda message: message.type == "error" and faults.append(message.text))
    page.on("request", lambda sent: sent.url.startswith(("file:", "data:")) or faults.append(sent.url))
    page.goto(report.as_uri())
    yield page
    if folder := os.environ.get("SCREENSHOTS"):
        page.screenshot(path=Path(folder, f"{request.node.name}.png"))
    page.close()
    assert not faults


def names(page):
    return page.locator("tbody td:nth-child(2) a").all_text_contents()


def test_failures_and_the_least_confident_come_first(page):
    assert names(page)[:3] == ["bad.mp4", NAME, "sure.mp4"]
    expect(page.locator("#count")).to_have_text("1 to 100 of 10,000")
    expect(page.locator("tbody img").first).to_have_js_property("naturalWidth", 320)
    assert page.locator("b, u, i").count() == 0


def test_search_sort_and_pages(page):
    page.get_by_role("button", name="Video").click()
    page.get_by_role("button", name="Next").click()
    assert names(page)[:2] == ["99.mp4", "100.mp4"]
    for _ in range(2):
        page.get_by_role("button", name="Confidence").click()
    assert names(page)[:2] == ["sure.mp4", NAME]
    page.fill("#search", "INDEX failed")
    assert names(page) == ["bad.mp4"]


def test_the_timeline_seeks_and_the_command_follows(page, report):
    page.get_by_role("link", name=NAME).click()
    expect(page.locator("h1")).to_have_text(NAME)
    page.wait_for_function("document.querySelector('video').readyState >= 2")
    expect(page.locator("#command")).to_contain_text("--add --at 30 --box 2:X0,Y0,X1,Y1")
    graph = page.locator(".lane[data-object='1'] svg").first
    graph.click(position={"x": graph.bounding_box()["width"] * 0.25, "y": 10})
    page.wait_for_function("!document.querySelector('video').seeking")
    assert page.evaluate("document.querySelector('video').currentTime") == pytest.approx(12 / 25, abs=0.01)

    page.click("#draw")
    screen = page.locator("#screen").bounding_box()
    for share, act in ((0.25, page.mouse.down), (0.5, page.mouse.up)):
        page.mouse.move(screen["x"] + share * screen["width"], screen["y"] + share * screen["height"])
        act()
    folder = report.parents[1]
    assert shlex.split(page.inner_text("#command")) == [
        *("maskshed", "segment", str(folder / NAME), "-o", str(folder / "store")),
        *("--add", "--at", "12", "--box", "1:80,45,160,90"),
    ]
    assert page.locator("b, u, i").count() == 0


def test_the_overlay_plays(page):
    page.get_by_role("link", name=NAME).click()
    page.evaluate("document.querySelector('video').play()")
    expect(page.locator("#position")).to_have_text("Frame 49")


def test_a_video_with_no_overlay_says_how_to_get_one(page):
    page.get_by_role("link", name="sure.mp4").click()
    expect(page.locator(".note code")).to_contain_text("--video=sure.mp4")
    expect(page.locator("#command")).to_contain_text("--at 0")
