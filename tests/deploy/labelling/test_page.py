"""The labelling page in headless Chromium."""

import re
import shutil
import subprocess
import sys
from contextlib import contextmanager

import numpy as np
import pytest
from playwright.sync_api import expect, sync_playwright

import couq_dist
from couq_dist.data.backbone import Backbone
from couq_dist.deploy.inputs import Input

OFFLINE = ["--disable-quic", "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"]


@pytest.fixture(scope="module")
def browser(require):
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=require("chromium"), args=OFFLINE)


@pytest.fixture
def page(browser):
    expect.set_options(timeout=30_000)
    with browser.new_page() as page:
        errors = []
        page.on("pageerror", lambda error: errors.append(error))
        yield page
        assert not errors


def asked(page):
    """The id on screen, or None after the last question."""
    expect(page.locator("body:not(.busy) main:visible")).to_be_visible()
    return page.text_content("#query figcaption") if page.is_visible("#asking") else None


def press(page, *keys):
    """Type, and give the id that is then on screen."""
    for key in keys:
        is_named = key in ("Enter", "Escape") or key.startswith(("Arrow", "Control+"))
        (page.keyboard.press if is_named else page.keyboard.type)(key)
    return asked(page)


def label(page, name):
    """By its key if the class has one, as a person would."""
    key = page.get_by_role("group").get_by_title(name, exact=True).locator("kbd")
    return press(page, key.text_content()) if key.count() else press(page, name, "Enter")


def answers(served):
    return [answer["name"] for answer in served.get("state").json()["answers"]]


@contextmanager
def adapting(pool, model):
    command = [sys.executable, "-m", "couq_dist.cli.main", "adapt", pool, "--model", model]
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    with subprocess.Popen([*command, "--budget", "12"], **pipes) as process:
        try:
            said = ""
            while not (address := re.search(r"http://127\.0\.0\.1:\S+", said)):
                said += (line := process.stderr.readline())
                assert line, said
            yield process, address[0]
        finally:
            process.kill()


def test_a_person_labels_real_images_and_is_interrupted(page, shared_data, tmp_path):
    known, new = ["AnnualCrop", "Forest", "SeaLake"], ["Industrial", "Residential"]
    truth = {}
    for name in known + new:
        files = sorted((shared_data / "eurosat-5k" / name).iterdir())
        parts = {"pool": files[:40], "test": files[40:60]}
        parts[f"known/{name}"] = files[60:120] if name in known else []
        for part, chosen in parts.items():
            for file in chosen:
                (tmp_path / part).mkdir(parents=True, exist_ok=True)
                shutil.copy(file, tmp_path / part)
                truth[file.name] = name
    pool, model = tmp_path / "pool", tmp_path / "model"
    couq_dist.fit(
        Input(tmp_path / "known", Backbone(name="resnet18.a1_in1k", image_size=96)), model
    )
    assert {row["label"] for row in couq_dist.predict(pool, model)} <= set(known)

    with adapting(pool, model) as (process, first_address):
        page.goto(first_address)
        question = asked(page)
        expect(page.locator("#candidates img")).to_have_count(6)
        page.wait_for_load_state("networkidle")
        widths = page.locator("#asking img").evaluate_all("all => all.map(i => i.naturalWidth)")
        assert widths == [64] * (1 + 6 + 6 + len(known))
        for _ in range(5):
            question = label(page, truth[question])
        page.reload()
        assert asked(page) == question
        process.kill()
        process.wait()
        press(page, "1")
        expect(page.get_by_role("alert")).to_contain_text("answers are saved")

    with adapting(pool, model) as (process, address):
        assert address.split("/")[3] != first_address.split("/")[3]
        page.goto(address)
        assert asked(page) == question
        expect(page.locator("#budget")).to_have_text("7 of 12 labels left")
        while question:
            question = label(page, truth[question])
        page.keyboard.press("Enter")
        expect(page.get_by_role("heading", level=1)).to_have_text("Version 2: 2 new classes")
        expect(page.locator("section img")).to_have_count(50)
        assert "Residential" in process.stdout.read()
        assert process.wait() == 0

    rows = couq_dist.predict(tmp_path / "test", model)
    for name in known + new:
        assert np.mean([row["label"] == name for row in rows if truth[row["id"]] == name]) >= 0.7


def test_keys_names_skip_and_undo(page, served):
    page.goto(served.url)
    first = asked(page)
    second = press(page, "2")
    assert press(page, "ArrowRight") not in (first, second)
    assert answers(served) == ["Pasture", None]
    assert press(page, "ArrowLeft") == second
    assert press(page, "Control+z") == first
    expect(page.locator("#budget")).to_have_text("12 of 12 labels left")

    press(page, "sea", "Enter")
    press(page, "Sea", "ArrowDown", "Enter")
    press(page, "Lake", "Enter")
    press(page, "never mind", "Escape", "4")
    page.click("#name")
    press(page, "1 o’clock", "Enter")
    assert answers(served) == ["Sea Lake", "Sea", "Lake", "Sea", "1 o’clock"]


def test_a_near_duplicate_is_caught_and_can_be_insisted_on(page, served):
    page.goto(served.url)
    first = asked(page)
    assert press(page, "Forrest", "Enter") == first
    expect(page.get_by_role("dialog")).to_contain_text("Use “Forest”")
    assert answers(served) == []
    press(page, "Enter")
    press(page, "Pastures", "Enter")
    page.get_by_role("button", name="Add “Pastures”").click()
    asked(page)
    assert answers(served) == ["Forest", "Pastures"]


def test_every_class_of_many_has_a_key(page, make_field, serve):
    served = serve(make_field(known=[f"class {letter}" for letter in "abcdefghijkl"], new=[]))
    page.goto(served.url)
    asked(page)
    for keys in (["12"], ["1", "Enter"], ["0"], ["2"]):
        press(page, *keys)
    assert answers(served) == ["class l", "class a", "class j", "class b"]


def test_a_person_can_undo_the_last_answer_change_any_and_finish_early(page, field, serve):
    served = serve(field, budget=2)
    page.goto(served.url)
    first = asked(page)
    last = press(page, "2")
    assert press(page, "1") is None
    assert press(page, "ArrowLeft") == last
    page.get_by_role("button", name="finish early").click()
    page.get_by_role("button", name=first).click()
    assert asked(page) == first
    assert press(page, "3") == last
    page.get_by_role("button", name="finish early").click()
    page.get_by_role("button", name="Finish Enter").click()
    assert served.outcome.result().labels_used == 1
    assert field.answers() == {first: "Sea Lake"}


def test_names_stay_text(page, make_field, serve):
    known, new = "<b>known</b> & co", "<i>new</i>\"'"
    field = make_field(known=[known, "plain"], new=[new], id_pattern='<u title="{}">.png')
    served = serve(field)
    page.goto(served.url)
    question = asked(page)
    while question:
        expect(page.locator("b, i, u")).to_have_count(0)
        question = label(page, field.truth[question])
    for heading in ("That was the last question", "Version 2: 1 new class"):
        expect(page.get_by_role("heading", level=1)).to_have_text(heading)
        expect(page.locator("section strong:visible").first).to_have_text(new)
        expect(page.locator("b, i, u")).to_have_count(0)
        page.keyboard.press("Enter")
    assert served.outcome.result().classes[0].name == new
