"""The server's page, in a real browser."""

import json
import os
import shutil

import pytest
from playwright.sync_api import expect, sync_playwright

import headrace as tf
from headrace import serving
from tests.serving import sample_models
from tests.serving.endpoints import config_text, core_of, in_process

CHROMIUM = (
    os.environ.get("CHROMIUM") or shutil.which("chromium") or shutil.which("chromium-browser")
)
QUIET = "background-networking component-update sync quic gpu".split()
MARKUP = "z\"'><img src=x onerror=alert(1)>/#?"

pytestmark = pytest.mark.needs(CHROMIUM or "chromium")
expect.set_options(timeout=60_000)


def broken():
    raise ValueError(MARKUP)


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    folder = tmp_path_factory.mktemp("models") / "half"
    for version in (1, 2):
        sample_models.save_half_plus(folder / str(version), float(version))
    extra = 'model_version_policy { all {} } version_labels { key: "stable" value: 1 }'
    odd = serving.Model({MARKUP: sample_models.signature(dict, {MARKUP: tf.string})})
    core = core_of({MARKUP: odd}, model_config=config_text([folder], extra))
    core.manager.set_aspired_versions("unloadable", {1: serving.FunctionLoader(broken)})
    assert core.wait_until_ready(60)
    with in_process(core, port=0) as endpoint:
        yield endpoint


@pytest.fixture(scope="module")
def browser():
    with sync_playwright() as driver:
        yield driver.chromium.launch(
            executable_path=CHROMIUM, args=[f"--disable-{x}" for x in QUIET]
        )


@pytest.fixture
def page(browser, server):
    """It must raise nothing, and fetch from nowhere else."""
    with browser.new_page() as opened:
        faults = []
        opened.on("pageerror", lambda error: faults.append(error))
        opened.on("request", lambda x: x.url.startswith(server.url) or faults.append(x.url))
        opened.goto(server.url)
        yield opened
        assert faults == []


def test_it_shows_a_model_and_tries_requests(page, tmp_path):
    expect(page.locator("#health")).to_have_text("Ready")
    expect(page.locator("#versions tr")).to_have_text(["2available", "1availablestable"])
    expect(page.locator("#tensors tr")).to_have_text(["Inputxfloat[?, 1]", "Outputyfloat[?, 1]"])
    page.click("#send")
    expect(page.locator("#reply")).to_have_text('{"outputs":[[2.0]]}')
    page.fill("#request", "{")
    page.press("#request", "Control+Enter")
    expect(page.locator("#outcome")).to_contain_text("400 in")
    page.select_option("#version", "1")
    expect(page.locator("#route")).to_have_text("POST /v1/models/half/versions/1:predict")
    page.select_option("#signature", "regress")
    typed = page.input_value("#request").replace("feature", "x")
    page.fill("#request", typed)
    page.click("#send")
    expect(page.locator("#reply")).to_have_text('{"results":[1.5]}')
    expect(page.locator("dd").first).to_have_text("3")
    expect(page.locator("dd").last).to_contain_text(" ms")
    assert page.input_value("#request") == typed
    page.screenshot(path=tmp_path / "page.png", full_page=True)


def test_names_and_errors_stay_text(page):
    page.get_by_role("button", name="unloadable").click()
    expect(page.locator("#versions td").last).to_have_text(MARKUP)
    expect(page.locator("#send")).to_be_disabled()
    page.get_by_role("button", name=MARKUP).click()
    expect(page.locator("#name")).to_have_text(MARKUP)
    expect(page.locator("#tensors td").nth(1)).to_have_text(MARKUP)
    page.fill("#request", json.dumps({"signature_name": MARKUP, "inputs": MARKUP}))
    page.click("#send")
    expect(page.locator("#reply")).to_have_text(f'{{"outputs":{json.dumps(MARKUP)}}}')
    assert page.locator("img").count() == 0
