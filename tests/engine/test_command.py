"""`couq sweep` as a user runs it: a process of its own, with Ray embedded."""

import os
import signal
import subprocess
import sys

import psutil
import pyarrow.parquet as pq
import pytest

from couq_dist import load_features
from couq_dist.results.store import ResultStore
from tests.data.pictures import random_backbone, write_tree
from tests.engine.sweeps import TASKS, outcome, tasks_begun, wait_until, write_config

COUQ = [sys.executable, "-m", "couq_dist.cli.main"]
HEAVY = {"ray", "torch", "timm", "sklearn", "matplotlib"}


def run(*command):
    return subprocess.run(list(map(str, command)), capture_output=True, text=True)


def run_with_imports(*arguments):
    done = run(sys.executable, "-X", "importtime", *arguments)
    assert done.returncode == 0, done.stderr
    lines = [line for line in done.stderr.splitlines() if line.startswith("import time:")]
    return done.stdout, {line.rpartition("|")[2].strip() for line in lines}


def alive(processes):
    def runs(process):
        try:
            return process.is_running() and process.status() != psutil.STATUS_ZOMBIE
        except psutil.NoSuchProcess:
            return False

    return [process for process in processes if runs(process)]


def test_an_interrupted_sweep_finishes_with_the_same_results(tmp_path):
    config = write_config(tmp_path, seeds=[0, 1, 2], threads=min(2, os.cpu_count()))
    for stop, status, (seed, task) in [
        (signal.SIGINT, 130, (0, 2)),
        (signal.SIGKILL, -signal.SIGKILL, (1, 3)),
    ]:
        wait = tmp_path / f"wait-{seed}-{task}"
        wait.touch()
        command = subprocess.Popen(
            [*COUQ, "sweep", config],
            preexec_fn=lambda: signal.signal(signal.SIGINT, signal.default_int_handler),
        )
        try:
            wait_until(lambda: (seed, task) in tasks_begun(tmp_path))  # noqa: B023
            started = psutil.Process(command.pid).children(recursive=True)
            assert "raylet" in [process.name() for process in started]
            command.send_signal(stop)
            assert command.wait(60) == status
            wait_until(lambda: not alive(started), 20)  # noqa: B023
        finally:
            command.kill()
            wait.unlink()

    finished = run(*COUQ, "sweep", config)
    assert finished.returncode == 0, finished.stderr
    assert "accuracy" in finished.stdout
    assert all(
        line.startswith(("sweep: 3 trials", "Trials: ", "Results are in"))
        for line in finished.stderr.splitlines()
    ), "Ray's chatter got through"
    # An interruption may catch each running trial within a task, and costs no more than that.
    assert len(tasks_begun(tmp_path)) <= 3 * TASKS + 2 * 3
    assert tasks_begun(tmp_path).count((0, 1)) == 1

    for name, command in {
        "pool": ["-m", "benchmarks.bare_pool"],
        "in process": [*COUQ[1:], "sweep", "--in-process"],
    }.items():
        assert "ray" not in run_with_imports(*command, config, "--output", tmp_path / name)[1]
        assert outcome(ResultStore(tmp_path / "run")) == outcome(ResultStore(tmp_path / name))

    leaderboard, imported = run_with_imports(*COUQ[1:], "sweep", config)
    assert leaderboard == finished.stdout
    assert not imported & HEAVY


def test_a_failed_trial_exits_1_after_the_rest(tmp_path):
    (tmp_path / "raise-0-1").touch()
    (tmp_path / "die-1-1").touch()
    done = run(*COUQ, "sweep", write_config(tmp_path, seeds=[0, 1]))
    assert done.returncode == 1
    assert "1 of 2, 1 failed" in done.stdout
    assert done.stdout.startswith("dataset blobs"), "Ray's note of the death is not data"
    assert "ZeroDivisionError: no luck" in done.stderr


def test_a_mistake_exits_2_with_one_line(tmp_path):
    config = write_config(tmp_path)
    done = run(*COUQ, "sweep", config, "--set", "methods=[cuoq]")
    assert (done.returncode, done.stdout) == (2, "")
    assert done.stderr.splitlines() == [
        f"couq: {config}: methods.cuoq: There is no method 'cuoq'. Did you mean 'couq'?"
    ]


def test_a_dry_run_lists_the_grid_and_does_nothing(tmp_path):
    config = write_config(tmp_path, methods=["couq", "oracle"], budgets=[0.1, 0.2])
    listing, imported = run_with_imports(*COUQ[1:], "sweep", config, "--dry-run")
    assert listing.count("pending") == 3
    assert not imported & HEAVY
    assert not (tmp_path / "run").exists()


@pytest.mark.parametrize("arguments", [["--help"], ["sweep", "--help"]])
def test_help_imports_nothing_slow(arguments):
    text, imported = run_with_imports(*COUQ[1:], *arguments)
    assert "sweep" in text
    assert not imported & {*HEAVY, "numpy", "pyarrow"}


@pytest.mark.parametrize(("few", "starts_ray"), [("3 0", False), ("2 999", False), ("2 0", True)])
def test_extraction_starts_ray_only_for_many_images_and_cores(tmp_path, few, starts_ray):
    script = """
import sys
from couq_dist import Backbone
from couq_dist.engine import extraction as extract

few, images, weights, output = sys.argv[1:]
extract.FEW_IMAGES, extract.FEW_CORES = map(int, few.split())
backbone = Backbone(name="test_resnet", weights=weights)
extract.extract(images, output, backbone, store=output + ".store", device="cpu")
"""
    images, backbone = (
        write_tree(tmp_path / "images", ["a/1.png", "a/2.png", "b/3.png"]),
        random_backbone(tmp_path),
    )
    output = tmp_path / "out.parquet"
    _, imported = run_with_imports("-c", script, few, images, backbone.weights, output)
    assert ("ray" in imported) == starts_ray
    expected = load_features(images, backbone, store=tmp_path / "other", device="cpu")
    assert pq.read_table(output)["embedding"].to_pylist() == expected.vectors.tolist()
