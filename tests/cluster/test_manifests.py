"""The manifests and the launch script, against a real Kubernetes API server.

No operator and no kubelet runs, so no pod starts.
"""

import copy
import json
import re
import sys
import tomllib
from pathlib import Path

import pytest
import yaml
from packaging.requirements import Requirement

from couq_dist.engine.jobs.driver import OLDEST_RAY
from couq_dist.experiment.config import load_config
from tests.cluster.hosts import wait_for

ROOT = Path(__file__).resolve().parents[2]
OVERLAYS = ["overlays/cpu", "overlays/gpu", "job"]
TOKEN = "administrator"
DIGEST = "sha256:" + "ab" * 32
FORWARD = 'echo "Forwarding from 127.0.0.1:8265 -> 8265"; exec sleep 600'
# Replaces the head's pod by a ready one from the template, and leaves the RayCluster's status.
OPERATOR = """
"$@" delete pod head --ignore-not-found
"$@" get raycluster couq --output 'jsonpath={.spec.headGroupSpec.template}' |
    sed 's/^{/{"apiVersion":"v1","kind":"Pod",/; s/"metadata":{/&"name":"head",/' |
    sed 's|"labels":{|&"ray.io/node-type":"head",|' | "$@" create --filename -
"$@" patch pod head --subresource status \\
    --patch '{"status":{"conditions":[{"type":"Ready","status":"True"}]}}'
"""


@pytest.fixture(scope="module")
def api(lab, require, shared_data):
    """A host whose kubectl administers an API server that has KubeRay's schemas."""
    require("kubectl")
    host = lab.host("kubernetes")
    host.run(require("openssl"), "genrsa", "-out", "accounts.key", "2048")
    (host.folder / "token").write_text(TOKEN)
    (host.folder / "tokens.csv").write_text(f"{TOKEN},admin,admin,system:masters\n")
    host.start(require("etcd"))
    host.start(
        require("kube-apiserver"),
        "--etcd-servers=http://127.0.0.1:2379",
        "--cert-dir=.",
        "--advertise-address=127.0.0.1",
        "--bind-address=127.0.0.1",
        "--endpoint-reconciler-type=none",
        "--token-auth-file=tokens.csv",
        "--service-account-issuer=test",
        "--service-account-key-file=accounts.key",
        "--service-account-signing-key-file=accounts.key",
        "--allow-privileged",  # so that it is Pod Security that refuses such a pod
    )
    cluster = {
        "server": "https://127.0.0.1:6443",
        "certificate-authority": str(host.home / "apiserver.crt"),
    }
    kubeconfig = {
        "clusters": [{"name": "test", "cluster": cluster}],
        "users": [{"name": "test", "user": {"token": TOKEN}}],
        "contexts": [{"name": "test", "context": {"cluster": "test", "user": "test"}}],
        "current-context": "test",
    }
    (host.folder / "kubeconfig").write_text(json.dumps(kubeconfig))
    host.environment["KUBECONFIG"] = "kubeconfig"
    wait_for(
        lambda: host.run("kubectl", "get", "--raw=/readyz", status=None).stdout == "ok",
        "kube-apiserver",
    )
    host.run("kubectl", "apply", "--server-side", "-f", shared_data / "kuberay-1.7.0")
    # kubectl fails, rather than waits, while a definition has no status yet.
    established = ["kubectl", "wait", "crd", "--all", "--for=condition=Established"]
    wait_for(lambda: host.run(*established, status=None).returncode == 0, "KubeRay's schemas")
    host.run("kubectl", "apply", "-f", ROOT / "k8s/base/namespace.yaml")
    host.run("kubectl", "-n", "couq", "create", "serviceaccount", "default")
    yield host
    host.kill()


def render(api, overlay):
    return list(yaml.safe_load_all(api.run("kubectl", "kustomize", ROOT / "k8s" / overlay).stdout))


def of_kind(objects, kind):
    return next(item for item in objects if item["kind"] == kind)


def try_out(api, objects, status=0):
    strictly = ["--dry-run=server", "--validate=strict", "--warnings-as-errors"]
    command = ["kubectl", "apply", "--server-side", *strictly, "-f", "-"]
    return api.run(*command, stdin=yaml.safe_dump_all(objects), status=status)


def pod_specs(value):
    """Every pod's spec at any depth, so that a new template cannot be overlooked."""
    if isinstance(value, dict):
        if "containers" in value:
            yield value
        value = list(value.values())
    if isinstance(value, list):
        for item in value:
            yield from pod_specs(item)


def as_pod(spec, number=0):
    metadata = {"name": f"pod-{number}", "namespace": "couq"}
    return {"apiVersion": "v1", "kind": "Pod", "metadata": metadata, "spec": spec}


def test_every_overlay_is_tested():
    found = {str(path.parent.relative_to(ROOT / "k8s")) for path in ROOT.glob("k8s/**/kust*.yaml")}
    assert found == {"base", *OVERLAYS}


@pytest.mark.parametrize("overlay", OVERLAYS)
def test_an_overlay_passes_strict_validation(api, overlay):
    objects = render(api, overlay)
    assert len(try_out(api, objects).stdout.splitlines()) == len(objects)


def test_a_misspelt_field_does_not(api):
    cluster = of_kind(render(api, "base"), "RayCluster")
    cluster["spec"]["workerGroupSpecs"][0]["maxReplica"] = 3
    assert "maxReplica" in try_out(api, [cluster], status=1).stderr


@pytest.mark.parametrize(("overlay", "count"), list(zip(OVERLAYS, [3, 3, 1], strict=True)))
def test_every_pod_is_restricted_and_limited(api, overlay, count):
    objects = render(api, overlay)
    specs = list(pod_specs(objects))
    assert len(specs) == count
    for cluster in (item["spec"] for item in objects if item["kind"] == "RayCluster"):
        # The operator adds this container to the head.
        options = {
            key: cluster["autoscalerOptions"][key] for key in ("securityContext", "resources")
        }
        autoscaler = {"name": "autoscaler", "image": "couq-dist", **options}
        cluster["headGroupSpec"]["template"]["spec"]["containers"].append(autoscaler)
    try_out(api, [as_pod(spec, number) for number, spec in enumerate(specs)])
    for container in (container for spec in specs for container in spec["containers"]):
        assert {"cpu", "memory"} <= set(container["resources"]["limits"])


def test_a_privileged_pod_is_refused(api):
    spec = copy.deepcopy(next(pod_specs(of_kind(render(api, "base"), "RayCluster"))))
    spec["containers"][0]["securityContext"] |= {
        "privileged": True,
        "allowPrivilegeEscalation": True,
    }
    assert 'violates PodSecurity "restricted' in try_out(api, [as_pod(spec)], status=1).stderr


def test_what_the_schemas_cannot_check(api):
    cluster = of_kind(render(api, "overlays/gpu"), "RayCluster")["spec"]
    (version,) = re.findall(r"ray==(\S+)", (ROOT / "k8s/Dockerfile").read_text())
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
    ray = next(need for need in map(Requirement, project["dependencies"]) if need.name == "ray")
    assert cluster["rayVersion"] == version and version in ray.specifier
    assert f">={OLDEST_RAY[0]}.{OLDEST_RAY[1]}" in str(ray.specifier)
    assert cluster["authOptions"] == {"mode": "token"}
    assert load_config(ROOT / "k8s/job/sweep.yaml").output.startswith("/shared/")


def test_the_head_counts_gpu_workers_that_are_scaled_to_zero(api):
    api.run("kubectl", "apply", "-k", ROOT / "k8s/overlays/gpu")
    on_the_head = """if True:
        import json, ray
        from ray.autoscaler._private.kuberay import node_provider
        from couq_dist.engine.cluster import capacity
        node_provider.IN_CLUSTER_TOKEN_PATH = "token"
        node_provider.IN_CLUSTER_CA_CERT_PATH = "apiserver.crt"
        worker = {"Alive": True, "Resources": {"GPU": 1}, "Labels": {"ray.io/node-group": "gpu"}}
        for nodes in [], [worker]:
            ray.nodes = lambda: nodes
            print(capacity.most("GPU"))
    """
    found = api.run(
        *(sys.executable, "-c", on_the_head),
        RAY_USAGE_STATS_KUBERAY_IN_USE="1",
        RAY_CLUSTER_NAME="couq",
        RAY_CLUSTER_NAMESPACE="couq",
        KUBERNETES_SERVICE_HOST="127.0.0.1",
        KUBERNETES_SERVICE_PORT_HTTPS="6443",
    )
    assert found.stdout.split() == ["4", "4"]


@pytest.fixture
def launch(api, require):
    """Runs the script, with stand-ins for the operator, the port forward, docker and `couq`."""
    kubectl = ["kubectl", "-n", "couq"]
    api.run(*kubectl, "delete", "raycluster/couq", "--ignore-not-found")
    api.run(
        *kubectl,
        *["create", "secret", "generic", "couq", "--from-literal=auth_token=t0k"],
        status=None,
    )
    stand_ins = {
        "kubectl": f"""
            [[ $3 == port-forward ]] && eval "$FORWARD"
            [[ $3 == wait ]] && operator {require("kubectl")} --namespace couq
            exec {require("kubectl")} "$@"
        """,
        "operator": OPERATOR,
        "docker": f'echo "$@" >> docker.log; echo "v1: digest: {DIGEST} size: 1"',
        "couq": 'printf "%s\\n" "$RAY_AUTH_TOKEN" "$@"',
    }
    for name, body in stand_ins.items():
        (api.folder / name).write_text(f"#!/bin/bash\n{body}\n")
        (api.folder / name).chmod(0o755)
    (api.folder / "my sweep.yaml").touch()
    path = f"{api.home}:{api.environment['PATH']}"
    script = ROOT / "launch/kubernetes.sh"
    return lambda *arguments, **options: api.run(script, *arguments, PATH=path, **options)


def deployed(api):
    command = ["kubectl", "-n", "couq", "get", "raycluster/couq", "-o", "json"]
    return json.loads(api.run(*command).stdout)["spec"]


def test_the_script_deploys_what_it_built_and_submits_with_the_token(api, launch):
    image = "registry.example:5000/lab/couq:v1"
    arguments = ["--gpu", image, "my sweep.yaml", "--output", "/shared/a b"]
    done = launch("--build", *arguments, FORWARD=FORWARD)
    assert done.stdout.splitlines() == [
        *("t0k", "submit", "my sweep.yaml", "--address", "http://127.0.0.1:8265", "--follow"),
        *("--output", "/shared/a b"),
    ]
    assert "t0k" not in done.stderr
    assert "--platform linux/amd64" in (api.folder / "docker.log").read_text()
    cluster = deployed(api)
    assert {spec["containers"][0]["image"] for spec in pod_specs(cluster)} == {f"{image}@{DIGEST}"}
    assert cluster["workerGroupSpecs"][0]["groupName"] == "gpu"
    launch(*arguments, FORWARD=FORWARD)
    assert deployed(api) == cluster, "running it again must not replace the head"


def test_the_script_submits_nothing_to_a_port_that_is_taken(launch):
    done = launch("couq:v1", "my sweep.yaml", FORWARD="exit 1", status=2)
    assert done.stdout == "" and "COUQ_PORT" in done.stderr
