"""The Ray Serve example of docs/serving.md, run as it is written."""

import json
import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

import couq_dist
from tests.data.pictures import random_backbone, write_tree

DOCS = Path(__file__).parents[2] / "docs/serving.md"
CLIENT = """
import json, subprocess, sys, time
from contextlib import suppress
import requests

client = requests.Session()
client.trust_env = False

def post(content):
    while app.poll() is None:
        with suppress(requests.ConnectionError):
            reply = client.post("http://127.0.0.1:8000/", content)
            if reply.status_code not in (404, 503):  # the proxy is up before the application
                return reply.status_code, reply.json()
        time.sleep(0.5)

with subprocess.Popen([sys.executable, "app.py"], stdout=sys.stderr) as app:
    try:
        print(json.dumps([post(open(sys.argv[1], "rb").read()), post(b"no image")]))
    finally:
        app.kill()
"""


def test_the_example_answers_as_predict_does(tmp_path, require):
    # Serve's replicas listen on every interface, so the network is one with loopback alone.
    isolated = [require("unshare"), "--net", *([] if os.geteuid() == 0 else ["--map-root-user"])]
    if subprocess.run([*isolated, "true"], capture_output=True).returncode:
        require("unshare-with-the-right-to-make-a-network-namespace")
    images = write_tree(tmp_path / "images", [f"{c}/{n}.png" for c in "ab" for n in range(12)])
    backbone = random_backbone(tmp_path, image_size=32)
    couq_dist.fit(couq_dist.Input(images, backbone), tmp_path / "model")
    expected = couq_dist.predict(images, tmp_path / "model")[0]
    [example] = re.findall(r"# app.py\n(.*?)```", DOCS.read_text(encoding="utf-8"), re.DOTALL)
    (tmp_path / "app.py").write_text(example)

    printed = subprocess.check_output(
        [
            *(*isolated, "sh", "-c", '"$0" link set lo up && exec "$@"', require("ip")),
            *(sys.executable, "-c", CLIENT, images / expected.pop("id")),
        ],
        cwd=tmp_path,
        env={name: value for name, value in os.environ.items() if name[:4] != "RAY_"},
    )
    answer, refusal = json.loads(printed)
    assert answer == [200, pytest.approx(expected, abs=1e-3)]
    assert refusal[0] == 400 and "not an image" in refusal[1]["error"]
