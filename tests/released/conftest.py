import json
import shutil
from pathlib import Path

import pytest


@pytest.fixture
def released(tmp_path, monkeypatch):
    """Works in a copy of the release's files, and gives what the release read from them."""
    shutil.unpack_archive(Path(__file__).with_name("1154dc9.zip"), tmp_path)
    monkeypatch.chdir(tmp_path)
    return json.loads(Path("expected.json").read_text())
