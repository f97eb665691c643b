import ipaddress
import os
import re
import socket
import subprocess
import sys

import pytest

from couq_dist.engine.cluster.startup import cluster_address, environment, ray_session
from couq_dist.errors import UserError
from tests.engine.sweeps import write_config

AS_IN_A_NOTEBOOK = """
import os, sys
import grpc, pytest, ray
from couq_dist.engine.cluster.startup import ray_session
from couq_dist.engine.sweep import sweep

before = dict(os.environ)
with ray_session():
    assert ray.get(ray.remote(os.path.expanduser).remote("~")) == os.environ["HOME"]
    assert ray.get(ray.remote(lambda: os.nice(0)).remote()) == os.nice(0)
    stranger = grpc.insecure_channel(ray.get_runtime_context().gcs_address)
    with pytest.raises(grpc.RpcError, match="UNAUTHENTICATED"):
        stranger.unary_unary("/ray.rpc.NodeInfoGcsService/GetAllNodeInfo")(b"")
assert not ray.is_initialized()
assert [row["status"] for row in sweep(sys.argv[1]).rows()] == ["done"]
assert {name: os.environ[name] for name in before} == before
assert "RAY_AUTH_TOKEN" not in os.environ
"""


def test_an_embedded_sweep_listens_and_connects_on_loopback_alone(tmp_path, require, loopback_only):
    home, trace = tmp_path / "home", tmp_path / "trace"
    home.mkdir()
    calls = "trace=bind,connect,sendto,sendmsg,sendmmsg"
    subprocess.run(
        [
            *loopback_only,
            *(require("strace"), "-f", "--seccomp-bpf", "-e", calls, "-s", "0", "-o", trace),
            *(sys.executable, "-c", AS_IN_A_NOTEBOOK, write_config(tmp_path)),
        ],
        env={k: v for k, v in os.environ.items() if k[:4] != "RAY_"} | {"HOME": str(home)},
        check=True,
    )

    pattern = r'(\w+)\(.*?_port=htons\((\d+)\).*?(?:inet_addr\(|inet_pton\(AF_INET6, )"([^"]+)"'
    seen = re.findall(pattern, trace.read_text())
    assert {"bind", "connect"} <= {call for call, _, _ in seen}
    outside = {
        (call, host, port)
        for call, port, host in seen
        if not ipaddress.ip_address(host.removeprefix("::ffff:")).is_loopback
    }
    assert not outside
    assert not list(home.iterdir())


def test_which_address_is_joined(monkeypatch):
    monkeypatch.delenv("RAY_ADDRESS", raising=False)
    assert cluster_address(None) is None
    monkeypatch.setenv("RAY_ADDRESS", "head:6379")
    assert [cluster_address(given) for given in (None, "auto", "local")] == [
        "head:6379",
        "auto",
        None,
    ]
    monkeypatch.setenv("RAY_ADDRESS", "http://head:8265")
    assert cluster_address(None) is None
    with pytest.raises(UserError, match="couq submit"):
        cluster_address("http://head:8265")


def test_an_address_where_nothing_listens_is_refused():
    with socket.socket() as ours:
        ours.bind(("127.0.0.1", 0))
        address = f"127.0.0.1:{ours.getsockname()[1]}"
        with (
            pytest.raises(UserError, match=f"Cannot join .*{address}.*refused"),
            ray_session(address),
        ):
            pass


def test_the_environment_is_put_back(monkeypatch):
    monkeypatch.setenv("COUQ_TEST_OLD", "old")
    with pytest.raises(KeyError), environment({"COUQ_TEST_OLD": "new", "COUQ_TEST_NEW": "new"}):
        assert os.environ["COUQ_TEST_OLD"] == os.environ["COUQ_TEST_NEW"] == "new"
        raise KeyError
    assert os.environ["COUQ_TEST_OLD"] == "old"
    assert "COUQ_TEST_NEW" not in os.environ
