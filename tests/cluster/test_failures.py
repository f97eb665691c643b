"""Kill each part of a running sweep in turn. Each dies inside one of its own requests to S3."""

import sys
from collections import Counter
from pathlib import Path

import pyarrow.parquet as pq
import pytest

from tests.cluster.hosts import wait_for
from tests.cluster.servers import DASHBOARD
from tests.cluster.sweeps import IMAGE, RESULT, outcomes, stored_rows

pytestmark = pytest.mark.timeout(1200)  # the first test also pays for the cluster

OUTPUT = "s3://couq/runs/killed"
SUBMIT = ("submit", "sweep.yaml", "--output", OUTPUT, "--set", "fit_actors=1")
CHECKPOINT = "checkpoint$"


def killing(title):
    def kill(host):
        victims = host.processes(title)
        for process in victims:
            process.kill()
        return victims

    return kill


@pytest.fixture(scope="module")
def battered(start_cluster):
    """A cluster that has lost three actors and a worker, and its job with one trial to go."""
    cluster = start_cluster("first")
    cluster.add_workers(2)
    for worker in cluster.workers:
        (worker.folder / "hold").touch()

    def kill_node(host):
        host.kill()
        cluster.add_workers(1)  # as an autoscaler would
        (cluster.workers[-1].folder / "hold").touch()
        return True

    deaths = [
        cluster.trap("GET", IMAGE, killing("ray::MapWorker")),
        cluster.trap("PUT", CHECKPOINT, killing("ray::FitActor")),
        # Its result is stored, but never reported: the likeliest way to a doubled row.
        cluster.trap("PUT", RESULT, killing("ray::Coordinator")),
        cluster.trap("PUT", CHECKPOINT, kill_node),
    ]
    job = cluster.couq(*SUBMIT).stdout.strip()
    cluster.wait_for_log(job, "8 of 9 trials done")
    assert all(death.is_set() for death in deaths)
    return cluster, job


def test_a_sweep_outlives_its_actors_and_a_worker(battered, s3, embedded_rows):
    cluster, job = battered
    restarted = [actor for actor in cluster.state("actors") if int(actor["num_restarts"])]
    assert "FitActor" in [actor["class_name"] for actor in restarted]
    embedders = [actor for actor in cluster.state("actors") if "Embedder" in actor["class_name"]]
    assert {actor["state"] for actor in embedders} == {"DEAD"}, "they would keep their cores"
    wait_for(lambda: "DEAD" in [node["state"] for node in cluster.state("nodes")], "the dead node")

    rows = cluster.rows(job)
    assert rows == stored_rows(s3, OUTPUT)
    assert Counter(row["status"] for row in rows) == {"done": 8, "pending": 1}
    held = rows[0]["key"]
    for level, found in outcomes(s3, OUTPUT).items():
        assert [row for row in found if row["key"] != held] == [
            row for row in embedded_rows[level] if row["key"] != held
        ]


@pytest.fixture(scope="module")
def second(battered, start_cluster):
    first, _ = battered
    first.head.kill()
    assert "No Ray dashboard answers" in first.couq("jobs", status=2).stderr
    first.kill()
    return start_cluster("second")


def test_a_new_head_serves_the_tasks_and_the_report_of_a_dead_ones_sweep(second, s3):
    assert "give its output" in second.couq("results", "textures", status=2).stderr
    tasks = stored_rows(s3, OUTPUT, "tasks")
    assert len(tasks) == 8 * 4 and second.rows(OUTPUT, "--per=task") == tasks
    second.couq("report", OUTPUT, "--output=report", "--method=dfm")
    assert "textures" in (second.laptop.folder / "report" / "report.html").read_text()


def test_a_new_cluster_finishes_what_a_dead_head_left(second, s3, embedded_rows):
    finished = s3.contents("runs/killed/store")
    second.add_workers(1)
    second.couq(*SUBMIT, "--follow")

    assert outcomes(s3, OUTPUT) == embedded_rows
    assert len(finished) == 8 and finished.items() <= s3.contents("runs/killed/store").items()
    assert len(second.who("PUT", RESULT)) == 1 and not second.who("GET", IMAGE)


ON_ONE_MACHINE = """
import couq_dist
images, weights = "s3://couq/my images", "s3://couq/weights.safetensors"
backbone = couq_dist.Backbone(name="test_resnet", weights=weights, image_size=32)
couq_dist.extract(images, "s3://couq/alone/table.parquet", backbone)
couq_dist.fit("s3://couq/alone/table.parquet", "model")
couq_dist.write_predictions(images, "model", "s3://couq/alone/rows.parquet")
"""
JOBS = {
    # The workers write to this store. They cannot see the other, which is the head's own cache.
    "table": (
        *("extract", "--backbone=test_resnet", "--weights=s3://couq/weights.safetensors"),
        *("--image-size=32", "--feature-store=s3://couq/spread/features"),
    ),
    "rows": ("predict", "--model=s3://couq/model"),
}


@pytest.fixture(scope="module")
def alone(desk, s3):
    desk.run(sys.executable, "-c", ON_ONE_MACHINE)
    for file in filter(Path.is_file, (desk.folder / "model").rglob("*")):
        with s3.files.open_output_stream(f"couq/{file.relative_to(desk.folder)}") as stream:
            stream.write(file.read_bytes())


@pytest.mark.parametrize("name", JOBS)
def test_a_job_that_loses_a_node_gives_one_machines_result(alone, second, s3, name):
    def replace_node(host):
        host.kill()
        second.add_workers(1)
        return True

    if not second.workers:
        second.add_workers(1)
    death = second.trap("GET", r"/3/2\.png$", replace_node)
    command = [*JOBS[name], "s3://couq/my images", f"--output=s3://couq/spread/{name}.parquet"]
    submit = ("ray", "job", "submit", f"--address={DASHBOARD}", "--")
    second.laptop.run(*submit, "couq", *command, "--address=auto")
    assert death.is_set()
    ours, theirs = (
        pq.read_table(f"couq/{where}/{name}.parquet", filesystem=s3.files).to_pylist()
        for where in ("spread", "alone")
    )
    assert len(ours) == 320 and ours == theirs
