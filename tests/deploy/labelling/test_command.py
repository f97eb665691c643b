"""`couq adapt` as a process, on real images, with a person at its page."""

import re
import shutil
import signal
import subprocess
import sys
from contextlib import contextmanager
from urllib.parse import urlsplit

import numpy as np
from playwright.sync_api import expect

import couq_dist
from couq_dist.data.backbone import Backbone
from couq_dist.deploy.inputs import Input


@contextmanager
def adapting(pool, model, *options):
    command = [sys.executable, "-m", "couq_dist.cli.main", "adapt", pool, "--model", model]
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    with subprocess.Popen(
        [*command, "--budget", "12", *options],
        # Tests that a script runs in the background would pass on an ignored Ctrl-C.
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.default_int_handler),
        **pipes,
    ) as process:
        try:
            said = ""
            while not (address := re.search(r"http://127\.0\.0\.1:\S+", said)):
                said += (line := process.stderr.readline())
                assert line, said
            yield process, address[0]
        finally:
            process.kill()


def label(person, name):
    """By its card if it has one, as a person would."""
    cards = person.cards
    return (
        person.press(f"F{6 + cards.index(name)}") if name in cards else person.press(name, "Enter")
    )


def test_a_person_labels_real_images_and_is_interrupted(visit, shared_data, tmp_path):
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
        earlier = visit(first_address)
        question = earlier.look()
        earlier.page.wait_for_load_state("networkidle")
        widths = earlier.page.locator("main img").evaluate_all(
            "all => all.map(i => i.naturalWidth)"
        )
        assert widths == [64] * (1 + 6 + 6 * len(known))
        for _ in range(5):
            question = label(earlier, truth[question])
        earlier.page.reload()
        assert earlier.look() == question
        earlier.press("Control+Enter")
        process.send_signal(signal.SIGINT)
        process.wait()
        earlier.click("Save and finish early")
        expect(earlier.page.get_by_role("alert")).to_contain_text("answers are saved")

    with adapting(pool, model, "--port", str(urlsplit(first_address).port)) as (process, address):
        earlier.click("Save and finish early")
        expect(earlier.page.get_by_role("alert")).to_contain_text("not that of the current run")
        person = visit(address)
        assert person.look() == question
        expect(person.page.locator("#budget")).to_have_text("7 of 12 labels left")
        while question:
            question = label(person, truth[question])
        person.press("Control+Enter")
        person.click("Save and finish")
        expect(person.page.get_by_role("heading", level=1)).to_have_text("Version 2: 2 new classes")
        expect(person.page.locator("section img")).to_have_count(50)
        assert "Residential" in process.stdout.read()
        assert process.wait() == 0

    rows = couq_dist.predict(tmp_path / "test", model)
    for name in known + new:
        assert np.mean([row["label"] == name for row in rows if truth[row["id"]] == name]) >= 0.7
