"""The drawing example, and exports at large, in a real browser."""

import functools
import http.server
import math
import re
import threading

import numpy as np
import pytest
from playwright.sync_api import expect, sync_playwright

from headrace._src.export import exporting, targets
from headrace._src.export.model import DEFAULT_SIGNATURE
from tests.compat.test_serving_page import CHROMIUM, MARKUP
from tests.export import harness, tfjs_package
from tests.export.test_tfjs import ALL_CASES
from tests.processes import ROOT, output, python

pytestmark = pytest.mark.needs(CHROMIUM or "chromium")

QUIET = "background-networking component-update sync quic".split()
CIRCLE = [(160 + 90 * math.cos(n / 4), 150 + 100 * math.sin(n / 4)) for n in range(26)]
DRAWINGS = {
    "circle": [CIRCLE],
    "triangle": [[(150, 40), (270, 250), (40, 260), (155, 45)]],
    "square": [[(30, 30), (120, 34), (124, 125)], [(30, 30), (28, 122), (124, 125)]],
    "star": [[(80, 270), (160, 40), (240, 270), (40, 125), (280, 120), (84, 266)]],
    "cross": [[(60, 60), (250, 260)], [(255, 70), (55, 250)]],
    "zigzag": [[(30, 210), (90, 100), (160, 215), (220, 105), (290, 220)]],
}


class Handler(http.server.SimpleHTTPRequestHandler):
    def log_message(self, *_):
        pass


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    folder, modules = tmp_path_factory.mktemp("sketch") / "site", tfjs_package.modules()
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("NODE_PATH", str(modules))
        printed = output(python(ROOT / "examples/sketch/train.py", folder, "--modules", modules))
    assert int(re.search(r"Right on (\d+) of 300", printed)[1]) > 285
    assert "Largest error" in printed
    return folder


@pytest.fixture(scope="module")
def url(site):
    handler = functools.partial(Handler, directory=site)
    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield f"http://127.0.0.1:{server.server_port}/"
        server.shutdown()


@pytest.fixture(scope="module")
def browser():
    """Its WebGL is drawn by the CPU."""
    flags = ["--use-angle=swiftshader", "--enable-unsafe-swiftshader"]
    with sync_playwright() as driver:
        yield driver.chromium.launch(
            executable_path=CHROMIUM, args=[*flags, *(f"--disable-{x}" for x in QUIET)]
        )


@pytest.fixture
def page(browser, url):
    """It must raise nothing, and fetch from nowhere else."""
    with browser.new_page() as opened:
        faults = []
        opened.on("pageerror", lambda error: faults.append(error))
        opened.on("request", lambda x: x.url.startswith(url) or faults.append(x.url))
        yield opened
        assert faults == []


def draw(page, strokes):
    box = page.locator("#pad").bounding_box()
    for stroke in strokes:
        first, *rest = ((box["x"] + x, box["y"] + y) for x, y in stroke)
        page.mouse.move(*first)
        page.mouse.down()
        for point in rest:
            page.mouse.move(*point, steps=3)
        page.mouse.up()


def test_it_names_each_shape_that_the_mouse_draws(page, url):
    page.goto(url)
    for name, strokes in DRAWINGS.items():
        expect(page.locator("#status")).to_have_text("Draw one of these:")
        draw(page, strokes)
        expect(page.locator("#status")).to_have_text(name)
        page.click("#clear")


def test_labels_stay_text(page, url):
    page.route("**/labels.json", lambda route: route.fulfill(json=[MARKUP] * 6))
    page.goto(url)
    expect(page.locator("#scores th")).to_have_text([MARKUP] * 6)
    draw(page, [[(100, 100)]])
    expect(page.locator("#status")).to_have_text(MARKUP)
    assert page.locator("img").count() == 0


def test_a_model_that_does_not_load_is_reported(page, url):
    page.route("**/model.json", lambda route: route.fulfill(status=404))
    page.goto(url)
    expect(page.locator("#status")).to_contain_text("The model did not load")


RUN = """async ([path, feeds]) => {
    if (!(await tf.setBackend("webgl"))) return null;
    const model = await tf.loadGraphModel(path);
    const types = model.inputs.map((x) => x.dtype);
    const results = await model.predictAsync(feeds.map((x, n) => tf.tensor(x, null, types[n])));
    return [results].flat().map((x) => x.arraySync());
}"""


@pytest.mark.parametrize("name", ALL_CASES)
def test_exports_match_in_webgl_too(name, page, site, url):
    source, target = harness.source_of(ALL_CASES[name]), targets.find("tfjs")
    target.write(exporting.prepare(source, target), site / name)
    feeds = harness.feeds_of(ALL_CASES[name], 3)
    page.goto(url)
    results = page.evaluate(RUN, [f"{name}/model.json", [x.tolist() for x in feeds.values()]])
    if results is None:
        pytest.skip("This browser has no WebGL.")
    wanted = source[DEFAULT_SIGNATURE].run(feeds)
    got = {key: np.array(x, wanted[key].dtype) for key, x in zip(wanted, results, strict=True)}
    harness.assert_matches(got, wanted)
