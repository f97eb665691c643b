"""Sweeps on one real Ray of two cores, with a GPU that is only declared."""

import os
import signal
import sys
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from types import ModuleType

import numpy as np
import psutil
import pytest
import ray
from PIL import Image

from couq_dist.compute.backend import Backend
from couq_dist.engine import grid, node_copies
from couq_dist.engine.cluster import capacity, placement
from couq_dist.engine.cluster.resources import TrialResources
from couq_dist.engine.cluster.startup import ray_session
from couq_dist.engine.fit_actors import ActorFitter
from couq_dist.engine.sweep import plan_sweep, sweep
from couq_dist.engine.watching import Watcher
from couq_dist.errors import UserError
from couq_dist.experiment.stream import Protocol, Stream
from couq_dist.experiment.trial import Trial
from couq_dist.methods import resolve
from tests.engine.sweeps import (
    TASKS,
    blobs,
    journal,
    outcome,
    own_method,
    tasks_begun,
    untimed,
    wait_until,
    write_config,
    write_table,
)
from tests.synthetic import flat


@pytest.fixture(scope="module", autouse=True)
def _ray():
    with ray_session(cpus=2, gpus=1):
        yield


class Events(Watcher):
    def __init__(self):
        self.rows, self.images = [], {}

    def embedded(self, what, done, total):
        self.images[what] = done

    def finished(self, trial, row):
        self.rows.append(row)


def in_process(name, seed, settings):
    """The same trial with no engine at all."""
    vectors, labels = blobs()
    names, ids = (
        [f"class-{n}" for n in range(max(labels) + 1)],
        [f"sample-{n}" for n in range(len(labels))],
    )
    stream = Stream(labels, Protocol(initial_classes=2, increment=2), seed, None, names, ids)
    trial = Trial(vectors, stream, resolve(name, settings), 0.25)
    trial.run()
    return trial


def assert_same(results, trial):
    assert [row["error"] for row in results.rows()] == [None]
    for level, records in (("tasks", trial.tasks), ("iterations", trial.iterations)):
        expected = untimed(map(flat, records))
        assert [
            {name: row[name] for name in expected[0]} for row in results.rows(level)
        ] == expected


@pytest.mark.parametrize("fit_actors", [0, 2])
def test_one_seed_gives_one_result_in_process_and_on_ray(tmp_path, fit_actors):
    small, names = {"hidden": 32, "steps": 10}, ["couq", "couq_unsupervised"]
    methods = [{"name": name, **small} for name in names]
    config = write_config(tmp_path, methods=methods, seeds=[3], fit_actors=fit_actors)
    results = sweep(config)
    for name in names:
        assert_same(results.where(method=name), in_process(name, 3, small))


def test_by_default_only_large_fits_go_to_actors(monkeypatch):
    monkeypatch.setattr(ActorFitter, "_deal", lambda *_: "dealt")
    resources = TrialResources(threads=2, fit_actors=2, only_large_fits=True)
    fitter, rng = ActorFitter("sweep", resources, Backend(), "native"), np.random.default_rng(0)
    few, narrow, large = (rng.random(shape) for shape in [(9, 800), (800, 9), (800, 800)])
    assert len(fitter.subspaces([few, narrow, large], 0.4)) == 3
    assert len(fitter.kmeans(few, [2, 3], 0)) == 2
    assert fitter.subspaces([large, large], 0.4) == fitter.kmeans(narrow, [2, 3], 0) == "dealt"


def test_a_killed_coordinator_resumes_from_its_last_task(tmp_path):
    config = write_config(tmp_path)
    (tmp_path / "die-0-2").touch()
    results = sweep(config)
    assert tasks_begun(tmp_path) == [(0, 0), (0, 1), (0, 2), (0, 2), (0, 3)]
    assert_same(results, in_process("nearest_mean:NearestMean", 0, {}))
    assert not list((tmp_path / "run" / "checkpoints").iterdir())


def test_a_killed_fit_actor_changes_nothing(tmp_path):
    config = write_config(tmp_path, fit_actors=2)
    (tmp_path / "wait-0-2").touch()

    def kill_fit_actors():
        try:
            wait_until(lambda: (0, 2) in tasks_begun(tmp_path))
            ours = psutil.Process().children(recursive=True)
            actors = [p for p in ours if p.is_running() and p.name().startswith("ray::FitActor")]
            for actor in actors:
                os.kill(actor.pid, signal.SIGKILL)
            return len(actors)
        finally:
            (tmp_path / "wait-0-2").unlink()

    with ThreadPoolExecutor() as pool:
        killed = pool.submit(kill_fit_actors)
        results = sweep(config)
    assert killed.result() == 2
    assert_same(results, in_process("nearest_mean:NearestMean", 0, {}))


def test_a_failing_trial_stops_no_other_and_is_tried_again(tmp_path, monkeypatch):
    monkeypatch.setattr(grid, "ATTEMPTS", 2)
    config, events = write_config(tmp_path, seeds=[0, 1, 2]), Events()
    mishaps = [tmp_path / "raise-0-2", tmp_path / "always-die-1-1"]
    for mishap in mishaps:
        mishap.touch()
    rows = sweep(config, watchers=[events]).rows()
    assert [row["status"] for row in rows] == ["failed", "failed", "done"]
    assert rows[0]["error"].startswith("ZeroDivisionError: no luck\n")
    assert "mishaps.py" in rows[0]["error"]
    assert rows[1]["error"].startswith("Its worker or storage failed 2 times")
    assert sorted(events.rows, key=lambda row: row["seed"]) == rows
    assert tasks_begun(tmp_path).count((0, 2)) == 1, "a trial's own error is not retried"

    for file in [*mishaps, tmp_path / "tasks.jsonl"]:
        file.unlink()
    assert [row["status"] for row in sweep(config).rows()] == ["done"] * 3
    assert tasks_begun(tmp_path) == [(0, 2), (0, 3), (1, 1), (1, 2), (1, 3)]


def test_shared_work_is_done_once_and_a_new_seed_runs_alone(tmp_path):
    twins = [own_method(tmp_path), own_method(tmp_path, label="twin")]
    config = write_config(tmp_path, methods=twins, budgets=[0.2, 0.25], threads=2)
    events = Events()
    results = sweep(config, watchers=[events])
    assert tasks_begun(tmp_path) == [(0, 0), *((0, task) for task in (1, 1, 2, 2, 3, 3))]
    assert len(events.rows) == 4
    alone = in_process("nearest_mean:NearestMean", 0, {})
    assert_same(results.where(method="twin", budget=0.25), alone)

    before = outcome(results.store)
    (tmp_path / "tasks.jsonl").unlink()
    results = sweep(config, overrides=["seeds=[0, 1]", "budgets=0.25"])
    assert tasks_begun(tmp_path) == [(1, task) for task in range(TASKS)]
    assert len(results.rows()) == 4
    assert outcome(sweep(config).store) == before


def test_large_and_small_trials_share_a_sweep(tmp_path, monkeypatch):
    monkeypatch.setattr("couq_dist.engine.cluster.resources.LARGE_FROM_VALUES", blobs()[0].size)
    table = {"path": "blobs.parquet", "initial_classes": 2, "increment": 2}
    datasets = [{"name": "large", **table}, {"name": "small", "max_per_class": 100, **table}]
    rows = sweep(write_config(tmp_path, datasets=datasets, seeds=[0, 1, 2])).rows()
    assert [row["status"] for row in rows] == ["done"] * 6


def test_a_users_module_reaches_workers_that_cannot_see_it(tmp_path):
    config = write_config(tmp_path)

    class RemoveTheFiles(Watcher):
        def started(self, plan):
            (tmp_path / "nearest_mean.py").unlink()
            (tmp_path / "mishaps.py").unlink()

    assert [row["status"] for row in sweep(config, watchers=[RemoveTheFiles()]).rows()] == ["done"]


def test_a_library_that_workers_lack_is_named(tmp_path, monkeypatch):
    config = write_config(tmp_path)
    monkeypatch.setitem(sys.modules, "only_on_the_driver", ModuleType("only_on_the_driver"))
    helper = tmp_path / "mishaps.py"
    helper.write_text(helper.read_text() + "import only_on_the_driver\n")
    with pytest.raises(UserError, match=r"methods: the worker .*'only_on_the_driver'"):
        sweep(config)


def test_a_node_holds_one_copy_for_the_sweep_and_the_driver_reads_none(tmp_path, monkeypatch):
    table = {"path": "blobs.parquet", "initial_classes": 2, "increment": 2}
    datasets = [{"name": "tidy", **table}, {"name": "noisy", "label_noise": 0.1, **table}]
    mapped = set()

    class Maps(Watcher):
        def finished(self, trial, row):
            mapped.update(node_copies.folder_on_this_node().glob("*/*/vectors"))

    def unread(*_):
        yield pytest.fail("the driver read vectors")

    monkeypatch.setattr("couq_dist.data.sources.tables.Table.vectors", unread)
    rows = sweep(write_config(tmp_path, datasets=datasets), watchers=[Maps()]).rows()
    assert [row["status"] for row in rows] == ["done"] * 2
    assert len(mapped) == 1 and not mapped.pop().exists()


def test_a_value_that_is_not_finite_stops_the_sweep_before_any_trial(tmp_path):
    config, (vectors, labels) = write_config(tmp_path), blobs()
    vectors[7, 3] = np.nan
    write_table(tmp_path / "blobs.parquet", vectors, labels)
    for check in (plan_sweep, sweep):
        with pytest.raises(UserError, match=r"^\S*sweep\.yaml: .*NaN.*'sample-7'"):
            check(config)
    assert not journal(tmp_path)


def test_a_table_that_changes_under_a_sweep_is_noticed(tmp_path):
    plan, (vectors, labels) = plan_sweep(write_config(tmp_path)), blobs()
    with node_copies.NodeCopies(str(tmp_path)) as copies:
        (shared,) = copies.share(plan.pending_features).values()
        np.testing.assert_array_equal(shared.open().vectors, vectors)
        write_table(tmp_path / "blobs.parquet", vectors + 1, labels)
        with pytest.raises(UserError, match="changed during the sweep"):
            replace(shared, name=f"{shared.name} on a node that joins late").open()


def test_a_large_grid_runs_in_several_fits(tmp_path, monkeypatch):
    monkeypatch.setattr(grid, "TRIALS_A_FIT", 2)
    monkeypatch.setattr(grid, "_TURNS_A_FIT", 1)
    handler = signal.getsignal(signal.SIGINT)
    rows = sweep(write_config(tmp_path, seeds=[0, 1, 2])).rows()
    assert [row["status"] for row in rows] == ["done"] * 3
    assert signal.getsignal(signal.SIGINT) is handler


def test_a_changed_image_reruns_only_its_data_set(tmp_path):
    rng = np.random.default_rng(0)

    def paint(file):
        file.parent.mkdir(parents=True, exist_ok=True)
        Image.fromarray(rng.integers(0, 256, (16, 16, 3), np.uint8)).save(file)

    for index in range(48):
        paint(tmp_path / "images" / "abc"[index % 3] / f"{index}.png")
    shape = {"initial_classes": 2, "increment": 1}
    datasets = [
        {"name": "images", "path": "images", **shape},
        {"name": "blobs", "path": "blobs.parquet", **shape},
    ]
    backbone = {"name": "test_resnet.r160_in1k", "image_size": 32}
    config = write_config(tmp_path, datasets=datasets, backbones=[backbone])
    first, second = Events(), Events()
    sweep(config, watchers=[first])
    assert (list(first.images.values()), len(first.rows)) == ([48], 2)

    paint(tmp_path / "images" / "a" / "0.png")
    rows = sweep(config, watchers=[second]).rows()
    assert list(second.images.values()) == [1]
    assert [row["dataset"] for row in second.rows] == ["images"]
    assert [row["status"] for row in rows] == ["done", "done"]


def test_small_trials_share_a_card(tmp_path, monkeypatch):
    config = write_config(tmp_path, seeds=[0, 1])
    on_a_card = replace(plan_sweep(config), device="cuda")
    resources = placement.resources_for(on_a_card, blobs()[0].shape)
    assert resources == TrialResources(gpu=0.25)
    monkeypatch.setattr(grid, "resources_for", lambda *_: resources)  # the sums stay on the CPU
    waits = [tmp_path / f"wait-{seed}-0" for seed in (0, 1)]
    for wait in waits:
        wait.touch()

    def release_once_both_run():
        try:
            wait_until(lambda: len(journal(tmp_path)) == 2)
        finally:
            for wait in waits:
                wait.unlink()

    with ThreadPoolExecutor() as pool:
        both_ran = pool.submit(release_once_both_run)
        sweep(config)
    both_ran.result()
    assert {tuple(map(int, entry["gpus"])) for entry in journal(tmp_path)} == {(0,)}


def test_a_gpu_that_is_declared_but_unusable(tmp_path):
    if placement.resolve_device("auto") == "cuda":
        pytest.skip("this machine has a GPU")
    config = write_config(tmp_path)
    with pytest.raises(UserError, match=r"GPU that its worker cannot use: .*cupy"):
        sweep(config, overrides=["device=auto"])
    assert not (tmp_path / "run" / "run.json").exists()


def test_a_worker_that_does_not_come_is_not_awaited_in_silence(monkeypatch):
    monkeypatch.setattr(placement, "_SECONDS_OF_SILENCE", (0.1, 60))
    blocker = ray.util.placement_group([{"CPU": 2}])
    ray.get(blocker.ready())
    notes = []

    def note(message):
        notes.append(message)
        ray.util.remove_placement_group(blocker)

    placement.wait_for_a_worker("cpu", note)
    assert notes == ["Waiting for a CPU worker: all are busy."]


def test_workers_that_the_head_cannot_foresee_can_be_declared(tmp_path, monkeypatch, request):
    request.addfinalizer(capacity.autoscaled_types.cache_clear)
    capacity.autoscaled_types.cache_clear()
    monkeypatch.setenv("COUQ_WORKERS", "{CPU: 8, count: 3}")
    assert len(plan_sweep(write_config(tmp_path, threads=8)).pending) == 1
    assert capacity.most("CPU") == 2 + 24


@pytest.mark.parametrize(
    "overrides",
    [["fit_actors=3"], ["threads=3"], ["device=cuda", "trials_per_gpu=1", "fit_actors=1"]],
)
def test_a_trial_that_no_node_fits_is_refused(tmp_path, overrides):
    with pytest.raises(UserError, match=r"sweep\.yaml: The cluster can never fit a trial"):
        sweep(write_config(tmp_path), overrides=overrides)


def test_an_output_that_workers_cannot_see_is_refused(tmp_path):
    class HideTheRun(Watcher):
        def started(self, plan):
            (tmp_path / "run" / "run.json").unlink()

    with pytest.raises(UserError, match=r"output: the worker at .* cannot see"):
        sweep(write_config(tmp_path), watchers=[HideTheRun()])


@pytest.mark.parametrize("here", [False, True], ids=["on Ray", "in process"])
def test_copies_in_one_group_are_not_tested_on_after_being_learnt(tmp_path, here):
    """Only a frame's twin could tell its class, which is drawn at random."""
    video = np.arange(1600) // 10
    frames = np.random.default_rng(0).normal(size=(160, 64)).astype(np.float32)[video]
    write_table(tmp_path / "frames.parquet", frames, video % 4, video=video)

    def accuracy(**source):
        dataset = {"path": "frames.parquet", **source}
        config = write_config(tmp_path, dataset, methods=["propagation"])
        return sweep(config, progress=False, in_process=here).rows("tasks")[0]["accuracy"]

    assert accuracy() > 0.95
    assert accuracy(group_column="video") < 0.8
