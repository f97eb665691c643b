"""A sweep submitted to a head and two workers that share nothing but S3, and its dashboard.

The first tests look at one sweep while its last trial is held back; the later ones let it end.
"""

import json
import os
import re
from collections import Counter
from pathlib import Path

import pytest
import requests
import yaml
from playwright.sync_api import expect, sync_playwright

from tests.cluster.hosts import PATIENCE, wait_for
from tests.cluster.servers import DASHBOARD
from tests.cluster.sweeps import IMAGE, RESULT, outcomes, stored_rows

pytestmark = pytest.mark.timeout(1200)  # the first test also pays for the cluster

K8S = Path(__file__).resolve().parents[2] / "k8s"
OUTPUT = "s3://couq/runs/watched"
SUBMIT = ("submit", "sweep.yaml", "--output", OUTPUT, "--runtime-env", "env.yaml")


@pytest.fixture(scope="module")
def cluster(start_cluster):
    return start_cluster("jobs")


@pytest.fixture(scope="module")
def held(cluster):
    """The id of a job with eight of its nine trials done."""
    # A worker could embed so few images before the other is up, so the first waits for it.
    paused = {}

    def pause(host):
        paused[host] = host.processes("ray::MapWorker")[0]
        paused[host].suspend()
        return True

    def resume(host):
        if host not in paused:
            next(iter(paused.values())).resume()
        return host not in paused

    cluster.trap("GET", IMAGE, pause)
    cluster.trap("GET", IMAGE, resume)
    submitted = cluster.couq(*SUBMIT)  # with the workers scaled to zero
    job = submitted.stdout.strip()
    assert submitted.stderr == f"Dashboard: {DASHBOARD}/#/jobs/{job}\nResults: {OUTPUT}\n"
    cluster.add_workers(2)
    for worker in cluster.workers:
        (worker.folder / "hold").touch()
    cluster.wait_for_log(job, "8 of 9 trials done")
    return job


def test_the_dashboard_gives_the_stored_rows_during_the_sweep(cluster, held, s3):
    rows = cluster.rows(held)
    assert Counter(row["status"] for row in rows) == {"done": 8, "pending": 1}
    assert rows == stored_rows(s3, OUTPUT)


def test_the_job_and_its_actors_say_what_they_run(cluster, held):
    metadata = cluster.get(f"/api/jobs/{held}")["metadata"]
    assert (metadata["sweep"], metadata["output"]) == ("textures", OUTPUT)
    assert re.search(rf"{held} +textures +running .* {OUTPUT}", cluster.couq("jobs").stdout)
    names = {actor["repr_name"] for actor in cluster.state("actors")}
    assert "coordinator of textures" in names
    title = "ray::Coordinator textures test_resnet mine:Patient +2 seed 0, task 1"
    assert any(worker.processes(title) for worker in cluster.workers)


def test_a_browser_finds_the_leaderboard_on_the_jobs_page(cluster, held, require, s3):
    with cluster.laptop.network(), sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=require("chromium"))
        page = browser.new_page(viewport={"width": 1100, "height": 1160})
        page.set_default_timeout(PATIENCE * 1000)
        page.goto(f"{DASHBOARD}/#/jobs/{held}")
        page.locator("input[type=password]").fill(cluster.token)
        page.keyboard.press("Enter")
        page.get_by_text("The current leaderboard is at the end of this log.").hover()
        page.mouse.wheel(0, 100_000)
        expect(page.get_by_text("textures: 8 of 9 trials done")).to_be_in_viewport(timeout=60_000)
        if picture := os.environ.get("COUQ_SCREENSHOT"):
            page.screenshot(path=picture)
        text = page.locator("body").inner_text().split("8 of 9 trials done")[1]
    dfm = [row["auroc"] for row in stored_rows(s3, OUTPUT) if row["method"] == "dfm"]
    assert re.search(rf"\bdfm\s+any\s.*\b{100 * sum(dfm) / 3:.1f}", text)


def test_prometheus_answers_every_panel_of_the_grafana_dashboard(lab, cluster, held, require, s3):
    monitor = lab.networked_host("monitor")
    (monitor.folder / "token").write_text(cluster.token)
    # The cluster's own config, but for where it finds the pods and the token.
    config = yaml.safe_load((K8S / "base/prometheus-config.yaml").read_text())
    (scrape,) = config["scrape_configs"]
    port = scrape.pop("dns_sd_configs")[0]["port"]
    nodes = [f"{node.address}:{port}" for node in (cluster.head, *cluster.workers)]
    scrape |= {"static_configs": [{"targets": nodes}], "scrape_interval": "2s"}
    scrape["authorization"]["credentials_file"] = "token"
    (monitor.folder / "prometheus.yml").write_text(yaml.safe_dump(config))
    monitor.start(require("prometheus"), "--config.file=prometheus.yml")
    url = f"http://127.0.0.1:{lab.relay(monitor, 9090).port}/api/v1/query"

    def query(expression):
        def ask():
            answer = requests.get(url, {"query": expression.replace("$sweep", "textures")})
            answer.raise_for_status()
            return answer.json()["data"]["result"]

        return wait_for(ask, expression)

    for panel in json.loads((K8S / "base/grafana-dashboard.json").read_text())["panels"]:
        for target in panel["targets"]:
            assert query(target["expr"])
    assert query(f"abs(ray_couq_progress - {8 / 9}) < 1e-6")
    rows = [row for row in stored_rows(s3, OUTPUT) if row["method"] == "couq"]
    for score in ("auroc", "accuracy"):
        (series,) = query(f'ray_couq_{score}{{method="couq", budget="0.2"}}')
        assert float(series["value"][1]) == pytest.approx(sum(row[score] for row in rows) / 3)
    monitor.kill()


def test_a_request_without_the_token_is_refused(lab, cluster, held):
    metrics = f"http://127.0.0.1:{lab.relay(cluster.head, 8080).port}/metrics"
    for url in (f"{cluster.url}/api/jobs/{held}/logs", metrics):
        assert requests.get(url).status_code == 401
    assert requests.post(f"{cluster.url}/api/jobs/", json={"entrypoint": "true"}).status_code == 401
    for token in ("", "mistaken"):
        assert "RAY_AUTH_TOKEN" in cluster.couq("jobs", RAY_AUTH_TOKEN=token, status=2).stderr


def test_a_running_sweep_is_not_started_twice(cluster, held):
    # Ray's own client would send the token to RAY_ADDRESS instead.
    assert cluster.couq(*SUBMIT, RAY_ADDRESS="http://127.0.0.1:1").stdout.strip() == held
    refusal = cluster.couq(*SUBMIT, "--set", "seeds=[7]", status=2)
    assert f"Job {held} is still writing to {OUTPUT}" in refusal.stderr


def test_following_fetches_the_whole_log_only_at_its_ends(cluster):
    program = "import time\nfor n in range(8): print('line', n, flush=True); time.sleep(1.5)"
    script = f"""
from couq_dist.engine.jobs.client import Cluster
from couq_dist.engine.jobs.dashboard import Dashboard

fetched, log = [], Dashboard.log
Dashboard.log = lambda *given: fetched.append(1) or log(*given)
about = dict(sweep="lines", output="none", request="")
files = {{"lines.py": {program.encode()!r}}}
command = "python lines.py couq_dist.engine.jobs.driver"
Dashboard({DASHBOARD!r}).submit("lines", command, files, about, {{}})
texts = [text for text in Cluster({DASHBOARD!r}).follow("lines") if "line " in text]
assert "".join(texts).endswith("".join(f"line {{n}}\\n" for n in range(8))), texts
assert "".join(texts).count("line 0") == 1 and len(texts) > 2, texts
assert len(fetched) <= 3, fetched
"""
    cluster.laptop.run("python", "-c", script, RAY_AUTH_TOKEN=cluster.token)


@pytest.fixture(scope="module")
def ended(cluster, held):
    """What `--follow` showed of the same sweep, stopped and then submitted again."""
    assert "has stopped" in cluster.couq("stop", "textures").stderr
    assert "again carries on" in cluster.couq("follow", held, status=1).stdout
    for worker in cluster.workers:
        (worker.folder / "hold").unlink()
    return cluster.couq(*SUBMIT, "--follow").stdout


def test_submitting_again_resumes(cluster, ended):
    assert "8 finished, 1 to run" in ended and "9 of 9 trials done" in ended
    assert "::couq" not in ended
    assert len(cluster.who("PUT", RESULT)) == 9


def test_both_workers_extract_and_run_trials(cluster, ended):
    assert set(cluster.who("GET", IMAGE)) >= set(cluster.workers)
    assert set(cluster.who("PUT", "checkpoint$")) == set(cluster.workers)


def test_an_image_is_downloaded_once_and_by_the_worker_that_stores_it(cluster, ended):
    readers = Counter(cluster.who("GET", IMAGE))
    assert readers.pop(cluster.head) <= 16, "it looks at the bit depth of a few"
    assert readers.total() == 320
    assert set(cluster.who("PUT", r"/embeddings/.*\.parquet$")) == set(cluster.workers)


def test_workers_run_the_submitters_package_in_its_runtime_environment(cluster, ended):
    notes = [file.read_text() for node in cluster.workers for file in node.folder.glob("seen")]
    assert notes and all(re.fullmatch(r".*/py_modules_files/.* hello", note) for note in notes)


def test_the_results_equal_the_embedded_runs(cluster, ended, s3, embedded_rows):
    cluster.rows(OUTPUT)
    before = len(cluster.who("GET", RESULT))
    assert cluster.rows("textures", "--per=iteration") == stored_rows(s3, OUTPUT, "iterations")
    assert len(cluster.who("GET", RESULT)) <= before + 1, "only the freshest may come again"
    assert outcomes(s3, OUTPUT) == embedded_rows
    aurocs = {row["auroc"] for row in embedded_rows["trials"]}
    assert len(aurocs) > 5, "equal scores would hide a mix-up"


def test_no_credential_is_logged_or_stored(cluster, ended, s3):
    texts = [json.dumps([cluster.get("/api/jobs/"), cluster.state("actors")]).encode()]
    for node in (cluster.head, *cluster.workers):
        files = (node.folder / "ray").glob("session_2*/logs/**/*")
        texts += [file.read_bytes() for file in files if file.is_file()]
    assert any(b"Leaderboard of textures" in text for text in texts)
    texts += s3.contents("runs/watched").values()
    for secret in (s3.secret, cluster.token):
        assert not any(secret.encode() in text for text in texts)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ("datasets.0.path=only here", "sweep.yaml: datasets.textures: the head cannot see"),
        ("threads=8", "can never fit a trial on cpu. It needs 1 actor of 8 CPU"),
        ("output=/etc/hosts/runs", "output: Cannot write /etc/hosts/runs: Not a directory"),
    ],
)
def test_the_cluster_refuses_what_it_cannot_run(cluster, ended, change, message):
    (cluster.laptop.folder / "only here").mkdir(exist_ok=True)
    changes = [f"feature_store={OUTPUT}/features", "output=s3://couq/runs/refused", change]
    refusal = cluster.couq("submit", "sweep.yaml", *(f"--set={c}" for c in changes), status=2)
    assert message in refusal.stderr and "Traceback" not in refusal.stderr


def test_an_output_that_only_the_head_sees_is_refused(cluster, ended):
    store = f"feature_store={OUTPUT}/features"
    refusal = cluster.couq("submit", "sweep.yaml", "--set", store, "--follow", status=2)
    assert re.search(r"the worker at 10\.0\.0\.\d+ cannot see .*/runs/textures", refusal.stderr)


def test_a_library_that_the_cluster_lacks_is_named(cluster):
    shadow = cluster.laptop.folder / "xxhash"
    shadow.mkdir()
    (shadow / "__init__.py").write_text("import not_on_the_cluster")
    (cluster.laptop.folder / "lacking.yaml").write_text("py_modules: [xxhash]")
    refusal = cluster.couq("submit", "sweep.yaml", "--runtime-env=lacking.yaml", status=2)
    assert "lacks not_on_the_cluster" in refusal.stderr


def test_a_mistake_is_caught_before_anything_is_sent(cluster, held):
    before = len(cluster.get("/api/jobs/"))
    assert "Did you mean 'dfm'" in cluster.couq(*SUBMIT, "--set=methods=[dfmm]", status=2).stderr
    assert "No such file" in cluster.couq(*SUBMIT, "--runtime-env=absent", status=2).stderr
    assert len(cluster.get("/api/jobs/")) == before
    assert f"Did you mean '{held}'" in cluster.couq("results", f"{held}0", status=2).stderr


@pytest.mark.parametrize(
    ("address", "message"),
    [
        ("127.0.0.1:1", "No Ray dashboard answers at http://127.0.0.1:1"),
        ("ray://127.0.0.1:1", "give the dashboard's URL"),
        ("http://me:hunter2@127.0.0.1:1", "holds a credential"),
    ],
)
def test_a_wrong_address_is_explained(cluster, address, message):
    refusal = cluster.laptop.run("couq", "jobs", "--address", address, status=2)
    assert message in refusal.stderr and "hunter2" not in refusal.stderr
