"""Trials in a real MLflow store and in TensorBoard's files, from a sweep with no network."""

import sqlite3
import struct
import subprocess
import sys
from contextlib import closing

import pytest
from tensorboardX.proto.event_pb2 import Event

from couq_dist import Results, UserError, load_config
from couq_dist.engine.trackers import Tracking
from tests.engine.sweeps import own_method, write_config


@pytest.fixture(scope="module")
def run(tmp_path_factory, loopback_only):
    folder = tmp_path_factory.mktemp("tracked")
    config = write_config(
        folder,
        methods=[own_method(folder, label="mine")],
        seeds=[0, 1],
        search={"ranges": {"mine": {"power": [2]}}, "candidates": 1, "seeds": [100]},
        trackers=["mlflow", "tensorboard"],
    )
    (folder / "raise-1-2").touch()
    command = [*loopback_only, sys.executable, "-m", "couq_dist.cli.main", "sweep", config]
    done = subprocess.run(command, capture_output=True, text=True)
    assert done.returncode == 1 and "failed, and gets no more" not in done.stderr, done.stderr
    return folder / "run"


def mlflow_runs(run):
    """Read with plain SQL, by the trial's key."""
    with closing(sqlite3.connect(run / "mlflow.db")) as db:
        for uuid, status in db.execute("select run_uuid, status from runs").fetchall():
            params = dict(db.execute("select key, value from params where run_uuid = ?", [uuid]))
            query = "select key, step, value from metrics where run_uuid = ?"
            metrics = {(name, step): value for name, step, value in db.execute(query, [uuid])}
            yield params["key"], (status, params, metrics)


def test_mlflow_has_each_trials_settings_and_measures(run):
    runs, results = dict(mlflow_runs(run)), Results(run)
    done, failed = results.where(method="mine_tuned").rows()
    (searched, _) = Results(run / "search").rows()
    assert runs.keys() == {done["key"], failed["key"], searched["key"]}
    assert [runs[row["key"]][0] for row in (done, failed)] == ["FINISHED", "FAILED"]
    assert runs[searched["key"]][1]["protocol/evaluation"] == "validation"
    _, params, metrics = runs[done["key"]]
    assert (params["settings/power"], params["seed"], params["budget"]) == ("2.0", "0", "0.25")
    assert metrics["accuracy", 3] == done["accuracy"]
    curve = [row["accuracy"] for row in results.where(method="mine", seed=0).rows("tasks")]
    assert [metrics["task/accuracy", task] for task in range(4)] == curve


def test_tensorboard_has_the_curves(run):
    (file,) = run.glob("tensorboard/*seed 0 */events.out.tfevents.*")
    content, curve = file.read_bytes(), []
    while content:  # a length, its checksum, an event, and its checksum
        (length,) = struct.unpack("<Q", content[:8])
        event, content = Event.FromString(content[12 : 12 + length]), content[16 + length :]
        curve += [v.simple_value for v in event.summary.value if v.tag == "ray/tune/task/accuracy"]
    tasks = Results(run, method="mine", seed=0).rows("tasks")
    assert curve == pytest.approx([row["accuracy"] for row in tasks])


def test_a_tracker_that_fails_is_dropped_with_one_note(tmp_path):
    config, notes = load_config(write_config(tmp_path, trackers="tensorboard")), []
    tracking = Tracking(config.trackers[0], config, notes.append)
    for _ in range(2):
        tracking.on_trial_start(trial="no trial at all")
    assert len(notes) == 1 and notes[0].startswith("tensorboard failed")


def test_a_credential_in_a_trackers_uri_is_refused_unseen(tmp_path):
    tracker = {"name": "mlflow", "uri": "postgresql://me:hunter2@localhost/runs"}
    with pytest.raises(UserError, match="MLFLOW_TRACKING_URI") as refusal:
        load_config(write_config(tmp_path, trackers=[tracker]))
    assert "hunter2" not in str(refusal.value)
