"""Real servers on hosts of their own: S3, and a Ray cluster."""

import json
import re
import secrets
import threading
from urllib.parse import unquote

import requests
from pyarrow import fs

from tests.cluster.hosts import PATIENCE, wait_for

DASHBOARD = "http://127.0.0.1:8265"  # as the laptop sees it


class S3:
    """SeaweedFS, with one bucket and one account. A host reaches it only once attached."""

    PORT = 8333

    def __init__(self, lab, weed):
        self._lab, self._host = lab, lab.host("storage")
        key, self.secret = "couq-test-key", secrets.token_hex(20)
        self.credentials = {"AWS_ACCESS_KEY_ID": key, "AWS_SECRET_ACCESS_KEY": self.secret}
        account = {
            "name": "couq",
            "credentials": [{"accessKey": key, "secretKey": self.secret}],
            "actions": ["Admin", "Read", "Write", "List"],
        }
        (self._host.folder / "s3.json").write_text(json.dumps({"identities": [account]}))
        # It would wait 15 s for more volume servers before making a second volume.
        self._host.environment["WEED_MASTER_VOLUME_GROWTH_COPY_1"] = "1"
        # Its sockets have fixed names in /tmp, so it gets a /tmp of its own.
        in_private = 'exec 3< "$0"; mount --bind . /tmp; cd /tmp; exec /proc/self/fd/3 "$@"'
        self._host.start(
            "nice",  # it sometimes spins while idle
            *("sh", "-ec", in_private, weed, "server", "-dir=.", "-ip=127.0.0.1"),
            *("-master.telemetry=false", "-master.raftHashicorp", "-volume.max=8"),
            *("-master.volumeSizeLimitMB=256", "-s3", "-s3.config=s3.json"),
        )
        self.endpoint = f"127.0.0.1:{lab.relay(self._host, self.PORT).port}"
        # Credentials of its own keep this client independent of the code under test.
        self.files = fs.S3FileSystem(
            access_key=key,
            secret_key=self.secret,
            region="us-east-1",
            endpoint_override=f"http://{self.endpoint}",
            allow_bucket_creation=True,
            allow_delayed_open=True,
            request_timeout=60,  # a server that has just started may hold a write for 15 s
            retry_strategy=fs.AwsStandardS3RetryStrategy(max_attempts=1),
        )
        wait_for(lambda: self.files.create_dir("couq") or True, "SeaweedFS")

    def uri(self, key):
        """For the test's own process."""
        return f"s3://couq/{key}?scheme=http&region=us-east-1&endpoint_override={self.endpoint}"

    def contents(self, folder):
        found = self.files.get_file_info(fs.FileSelector(f"couq/{folder}", recursive=True))
        return {f.path: self.files.open_input_file(f.path).read() for f in found if f.is_file}

    def attach(self, host):
        """Let a host use plain s3:// URIs, and return its relay."""
        endpoint = {"AWS_ENDPOINT_URL": f"http://127.0.0.1:{self.PORT}", "AWS_REGION": "us-east-1"}
        host.environment |= self.credentials | endpoint
        return self._lab.relay(self._host, self.PORT, host)


class RayCluster:
    """A head with no CPU, two workers of one, and a laptop that reaches only the dashboard.

    `traffic` lists each node's requests to S3 as (host, method, key).
    """

    def __init__(self, lab, s3, name):
        self._lab, self._s3, self.name = lab, s3, name
        self.token = secrets.token_hex(32)
        self.traffic, self._traps, self._lock = [], [], threading.Lock()
        self.head, self.workers = self._node("head"), []
        # What an autoscaler may add, so that a sweep can be submitted before any worker is up.
        types = {"worker": {"resources": {"CPU": 1}, "max_workers": 2}}
        launcher_config = self.head.folder / "ray_bootstrap_config.yaml"
        launcher_config.write_text(json.dumps({"available_node_types": types}))
        self._start_ray(self.head, "--head", "--num-cpus=0", "--no-monitor")
        self.url = f"http://127.0.0.1:{lab.relay(self.head, 8265).port}"  # as the test sees it
        self.laptop = lab.host(f"{name}-laptop")
        self.laptop.environment["RAY_AUTH_TOKEN"] = self.token
        lab.relay(self.head, 8265, self.laptop)
        wait_for(lambda: self.state("nodes"), "the head")

    def _node(self, role):
        host = self._lab.networked_host(f"{self.name}-{role}")
        host.environment |= {
            "RAY_AUTH_TOKEN": self.token,
            "RAY_NODE_TYPE_NAME": role.rstrip("0123456789"),
            "RAY_worker_register_timeout_seconds": str(PATIENCE),
            "RAY_metrics_report_interval_ms": "3000",
        }
        self._s3.attach(host).on_request = lambda piece: self._record(host, piece)
        return host

    def _start_ray(self, host, *options):
        # As Kubernetes would restart it: a raylet gives up if a busy machine delays its agents.
        host.start(
            *("sh", "-c", 'until "$@"; do sleep 1; done', "restart"),
            *("ray", "start", "--block", f"--node-ip-address={host.address}", *options),
            *("--metrics-export-port=8080", "--object-store-memory=200000000"),
        )

    def add_workers(self, count):
        for _ in range(count):
            self.workers.append(self._node(f"worker{len(self.workers) + 1}"))
            self._start_ray(self.workers[-1], f"--address={self.head.address}:6379", "--num-cpus=1")

    def kill(self):
        for host in (self.head, *self.workers):
            host.kill()

    def get(self, path):
        headers = {"Authorization": f"Bearer {self.token}"}
        answer = requests.get(self.url + path, headers=headers, timeout=PATIENCE)
        answer.raise_for_status()
        return answer.json()

    def state(self, kind):
        """Ray's own list of "nodes", "actors" or "tasks"."""
        return self.get(f"/api/v0/{kind}?detail=1&limit=10000")["data"]["result"]["result"]

    def couq(self, *arguments, **options):
        """The command, on the laptop."""
        return self.laptop.run("couq", *arguments, "--address", DASHBOARD, **options)

    def rows(self, job, *options):
        return json.loads(self.couq("results", job, "--format", "json", *options).stdout)

    def wait_for_log(self, job, text):
        def has_text():
            is_over = self.get(f"/api/jobs/{job}")["end_time"]
            log = self.get(f"/api/jobs/{job}/logs")["logs"]
            assert not is_over and "Failed:" not in log, log
            return text in log

        wait_for(has_text, text, every=1)

    def trap(self, method, key, action):
        """Call `action(host)` while a worker's next such request to S3 is held back.

        An action that returns a false value is tried again on the request after.
        """
        sprung = threading.Event()
        self._traps.append((method, key, action, sprung))
        return sprung

    def _record(self, host, piece):
        if request := re.match(rb"(GET|HEAD|PUT|POST|DELETE) /couq/(\S*) HTTP", piece):
            method, key = request[1].decode(), unquote(request[2].decode())
            with self._lock:
                self.traffic.append((host, method, key))
                trap = next((trap for trap in self._traps if not trap[3].is_set()), None)
                is_caught = trap and trap[0] == method and re.search(trap[1], key)
                if is_caught and host is not self.head and trap[2](host):
                    trap[3].set()

    def who(self, method, key):
        """The host of each such request so far."""
        return [
            host for host, verb, path in self.traffic if verb == method and re.search(key, path)
        ]
