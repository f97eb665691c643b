import os
import subprocess

import pytest


@pytest.fixture(scope="session")
def loopback_only(require):
    """The start of a command that then runs in a network namespace with no route out."""
    isolated = [require("unshare"), "--net", *([] if os.geteuid() == 0 else ["--map-root-user"])]
    if subprocess.run([*isolated, "true"], capture_output=True).returncode:
        require("unshare-with-the-right-to-make-a-network-namespace")
    return [*isolated, "sh", "-c", '"$0" link set lo up && exec "$@"', require("ip")]
