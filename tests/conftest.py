import os
import shutil
from pathlib import Path

import pytest

from couq_dist.compute.backend import Backend, resolve_device

os.environ["ORT_DISABLE_TELEMETRY"] = "1"  # ONNX Runtime reports its use from its import on
OFFLINE = ["--disable-quic", "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"]


def _absent(reason):
    """CI installs everything, so there a missing piece is a failure."""
    (pytest.fail if os.environ.get("CI") == "true" else pytest.skip)(reason)


@pytest.fixture(scope="session")
def shared_data():
    folder = Path(__file__).resolve().parents[2] / "shared" / "data"
    if not folder.is_dir():
        _absent("needs the reference data in ../shared/data")
    return folder


@pytest.fixture(scope="session")
def require():
    return lambda name: shutil.which(name) or _absent(f"needs the program {name}")


@pytest.fixture(scope="session", params=["cpu", "cuda"])
def backend(request):
    if request.param == "cuda" and resolve_device("auto") != "cuda":
        pytest.skip("needs a GPU and CuPy")
    return Backend(request.param)


@pytest.fixture(scope="session", autouse=True)
def private_cache(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("COUQ_CACHE", str(tmp_path_factory.mktemp("cache")))
        yield


@pytest.fixture(scope="module")
def browser(require):
    """For one module at a time, as Playwright holds the thread's event loop while it is open."""
    from playwright.sync_api import expect, sync_playwright

    expect.set_options(timeout=60_000)
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=require("chromium"), args=OFFLINE)
