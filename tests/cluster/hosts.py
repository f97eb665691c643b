"""Separate machines, made of Linux namespaces, with no route to anything but each other."""

import ctypes
import os
import socket
import subprocess
import sys
import threading
import time
from contextlib import contextmanager, nullcontext, suppress
from pathlib import Path

import psutil

from couq_dist.engine.cluster.startup import GUARDS

PATIENCE = 400  # seconds; only a failing test waits this long
_CLONE_NEWNET = 0x40000000
_BOOT = """set -e
mount --bind "$1" "$2"
mount --bind "$1/hosts" /etc/hosts
hostname "$3"
ip link set lo up
echo up
cat
"""


def wait_for(observe, what, every=0.3):
    """The first true value of `observe()`. A server that is not up yet counts as false."""
    deadline = time.monotonic() + PATIENCE
    while time.monotonic() < deadline:
        with suppress(OSError):
            if value := observe():
                return value
        time.sleep(every)
    raise TimeoutError(f"Gave up waiting for {what}")


class Host:
    """A machine with its own network, its own processes, and its own files at `home`.

    `folder` is where those files are for the test. All its processes end with the test's.
    """

    def __init__(self, name, folder, home, address="127.0.0.1"):
        self.name, self.folder, self.home, self.address = name, folder, home, address
        folder.mkdir()
        (folder / "hosts").write_text(f"127.0.0.1 localhost\n{address} {name}\n")
        (folder / "ray_bootstrap_config.yaml").write_text("{}")
        self.environment = {
            **GUARDS,
            "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "1",  # lets nodes join, which is safe in here
            "RAY_worker_niceness": "0",  # or, on a busy machine, the daemons starve the workers
            "RAY_TMPDIR": str(home),
            "HOME": str(home),
            "PATH": f"{Path(sys.executable).parent}:{os.environ['PATH']}",
            "PYTHONPATH": os.environ.get("PYTHONPATH", ""),
            "LANG": "C.UTF-8",
            "AWS_EC2_METADATA_DISABLED": "true",
            "HF_HUB_OFFLINE": "1",
        }
        namespaces = ["--net", "--mount", "--uts", "--pid", "--mount-proc", "--kill-child"]
        self._holder = subprocess.Popen(
            ["unshare", *namespaces, "sh", "-c", _BOOT, "boot", folder, home, name],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
        )
        assert self._holder.stdout.readline() == b"up\n"
        self.pid = psutil.Process(self._holder.pid).children()[0].pid
        self._started = []

    def _inside(self, command):
        enter = ["nsenter", f"--target={self.pid}", "--net", "--mount", "--uts", "--pid"]
        return [*enter, "env", f"--chdir={self.home}", *map(str, command)]

    def run(self, *command, status=0, stdin=None, **variables):
        """Run a command to its end, and check its exit status unless that is None."""
        done = subprocess.run(
            self._inside(command),
            env={**self.environment, **variables},
            input=stdin,
            capture_output=True,
            text=True,
            timeout=PATIENCE,
        )
        assert status in (None, done.returncode), f"{command}:\n{done.stdout}\n{done.stderr}"
        return done

    def start(self, *command):
        with (self.folder / f"{Path(command[0]).name}.log").open("a") as log:
            self._started.append(
                subprocess.Popen(
                    self._inside(command), env=self.environment, stdout=log, stderr=log
                )
            )

    @contextmanager
    def network(self):
        """Sockets and processes that this thread makes in the block are on this host's network."""
        with Path("/proc/thread-self/ns/net").open() as own:
            with Path(f"/proc/{self.pid}/ns/net").open() as theirs:
                _set_network(theirs)
            try:
                yield
            finally:
                _set_network(own)

    def processes(self, title):
        """This host's processes whose command line starts so. Ray titles them by their actor."""
        found = []
        for started in self._started:
            with suppress(psutil.NoSuchProcess):
                found += psutil.Process(started.pid).children(recursive=True)
        return [process for process in found if _title(process).startswith(title)]

    def kill(self):
        """Pull the plug."""
        self._holder.kill()
        for process in (self._holder, *self._started):
            process.wait()
        self._holder.stdin.close()
        self._holder.stdout.close()
        self._started = []


def _title(process):
    with suppress(psutil.NoSuchProcess):
        return " ".join(process.cmdline())
    return ""


def _set_network(namespace):
    if ctypes.CDLL(None, use_errno=True).setns(namespace.fileno(), _CLONE_NEWNET):
        raise OSError(ctypes.get_errno(), "setns")


class Relay:
    """Carries one port of `server` to the loopback of `client` (or of the test), and no more.

    `on_request`, if set, sees each piece that the client sends before the server does.
    """

    def __init__(self, server, port, client=None):
        self.server, self.server_port, self.on_request = server, port, None
        with client.network() if client else nullcontext():
            self._listener = socket.create_server(("127.0.0.1", port if client else 0))
        self.port = self._listener.getsockname()[1]
        threading.Thread(target=self._accept, daemon=True).start()

    def _accept(self):
        with self._listener, suppress(OSError):
            while True:
                near, _ = self._listener.accept()
                threading.Thread(target=self._connect, args=(near,), daemon=True).start()

    def _connect(self, near):
        with near, suppress(OSError):
            with self.server.network():
                far = socket.create_connection(("127.0.0.1", self.server_port))
            with far:
                for end in (near, far):
                    end.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
                threading.Thread(target=self._copy, args=(far, near), daemon=True).start()
                self._copy(near, far, watched=True)

    def _copy(self, source, target, watched=False):
        with suppress(OSError):
            while piece := source.recv(1 << 16):
                if watched and self.on_request:
                    self.on_request(piece)
                target.sendall(piece)
        with suppress(OSError):
            target.shutdown(socket.SHUT_RDWR)

    def close(self):
        self._listener.shutdown(socket.SHUT_RDWR)


class Lab:
    """Makes hosts and relays, and ends them all."""

    def __init__(self, folder, home):
        self._folder, self._home = folder, home
        self._hosts, self._relays, self._switch = [], [], None

    def host(self, name, address="127.0.0.1"):
        """A host with loopback alone."""
        self._hosts.append(Host(name, self._folder / name, self._home, address))
        return self._hosts[-1]

    def networked_host(self, name):
        """A host that reaches the other networked hosts."""
        if self._switch is None:
            self._switch = self.host("switch")
            self._switch.run("ip", "link", "add", "name", "lan", "up", "type", "bridge")
        number = len(self._hosts)
        host = self.host(name, f"10.0.0.{number}")
        cable = f"link add name port{number} up master lan type veth peer eth0 netns {host.pid}"
        with self._switch.network():
            subprocess.run(["ip", *cable.split()], check=True)
        host.run("ip", "address", "add", f"{host.address}/24", "dev", "eth0")
        host.run("ip", "link", "set", "eth0", "up")
        return host

    def relay(self, server, port, client=None):
        self._relays.append(Relay(server, port, client))
        return self._relays[-1]

    def close(self):
        for relay in self._relays:
            relay.close()
        for host in self._hosts:
            host.kill()
