import io
import os
import subprocess
import tempfile
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from tests.cluster.hosts import Lab
from tests.cluster.servers import S3, RayCluster
from tests.cluster.sweeps import give_sweep, outcomes


@pytest.fixture(scope="package")
def lab(require, tmp_path_factory):
    for program in ("unshare", "nsenter", "ip"):
        require(program)
    if subprocess.run(["unshare", "--net", "--mount", "true"]).returncode:
        (pytest.fail if os.environ.get("CI") == "true" else pytest.skip)(
            "needs root, for namespaces"
        )
    folder = tmp_path_factory.mktemp("lab")
    # Not $TMPDIR: the paths of Ray's sockets must be short.
    with tempfile.TemporaryDirectory(prefix="couq-", dir="/tmp") as home:
        lab = Lab(folder, Path(home))
        yield lab
        lab.close()


@pytest.fixture(scope="package")
def s3(lab, require):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("AWS_EC2_METADATA_DISABLED", "true")
        server = S3(lab, require("weed"))
        for name, value in server.credentials.items():
            patch.setenv(name, value)
        yield server


@pytest.fixture(scope="package")
def images(s3):
    """Eight noisy classes, which tell a wrong result from a right one, and a random network."""
    import safetensors.torch
    import timm
    import torch

    def upload(key, content):
        with s3.files.open_output_stream(f"couq/{key}") as stream:
            stream.write(content)

    torch.manual_seed(0)
    network = timm.create_model("test_resnet", num_classes=0, zero_init_last=False)
    upload("weights.safetensors", safetensors.torch.save(network.state_dict()))
    rng = np.random.default_rng(0)
    for label, pattern in enumerate(rng.normal(128, 25, (8, 4, 4, 3))):
        for number in range(40):
            pixels = rng.normal(pattern, 25).clip(0, 255).astype(np.uint8)
            Image.fromarray(pixels).save(png := io.BytesIO(), "PNG")
            upload(f"my images/{label}/{number}.png", png.getvalue())


@pytest.fixture(scope="package")
def desk(lab, s3, images):
    """One machine, with no cluster."""
    s3.attach(host := lab.host("desk"))
    return host


@pytest.fixture(scope="package")
def embedded_rows(desk, s3):
    """What the same config gives on one machine."""
    give_sweep(desk)
    desk.run("couq", "sweep", "sweep.yaml", "--output", "s3://couq/runs/embedded")
    return outcomes(s3, "s3://couq/runs/embedded")


@pytest.fixture(scope="module")
def start_cluster(lab, s3, embedded_rows):
    """It follows the embedded run, so that the two never compete for the cores."""
    clusters = []

    def start(name):
        clusters.append(RayCluster(lab, s3, name))
        give_sweep(clusters[-1].laptop)
        return clusters[-1]

    yield start
    for cluster in clusters:
        cluster.kill()
