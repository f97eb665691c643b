"""Sweeps without Ray, and with them the parts of a sweep that need none."""

import csv
import os
import threading

import pytest

from couq_dist.engine import output_lock
from couq_dist.engine.search import run_search
from couq_dist.engine.sweep import plan_sweep
from couq_dist.engine.sweep import sweep as any_sweep
from couq_dist.engine.watching import Watcher
from couq_dist.errors import UserError
from couq_dist.experiment.config import load_config
from couq_dist.io.location import Location
from couq_dist.results.run import Results
from tests.engine.sweeps import (
    blobs,
    journal,
    outcome,
    own_method,
    tasks_begun,
    write_config,
    write_table,
)


def sweep(config, **options):
    return any_sweep(config, in_process=True, progress=False, **options)


def test_an_error_is_stored_and_raised_where_a_debugger_finds_it(tmp_path):
    config = write_config(tmp_path)
    (tmp_path / "raise-0-2").touch()
    with pytest.raises(ZeroDivisionError):
        sweep(config)
    assert Results(tmp_path / "run").rows()[0]["error"].startswith("ZeroDivisionError")
    assert {entry["pid"] for entry in journal(tmp_path)} == {os.getpid()}


def test_a_damaged_checkpoint_costs_only_its_tasks(tmp_path):
    config = write_config(tmp_path)
    undisturbed = outcome(sweep(config, output=tmp_path / "undisturbed").store)
    (tmp_path / "raise-0-2").touch()
    with pytest.raises(ZeroDivisionError):
        sweep(config)
    (tmp_path / "raise-0-2").unlink()
    checkpoints = list((tmp_path / "run" / "checkpoints").iterdir())
    for file in checkpoints:
        file.write_bytes(file.read_bytes()[:-9])
    assert len(checkpoints) == 2
    assert outcome(sweep(config).store) == undisturbed


def test_a_second_sweep_in_one_output_is_refused(tmp_path):
    config = write_config(tmp_path)

    class Intruder(Watcher):
        def finished(self, trial, row):
            with pytest.raises(UserError, match="output: another sweep is writing to"):
                sweep(config, overrides=["seeds=[5]"])

    assert [row["seed"] for row in sweep(config, watchers=[Intruder()]).rows()] == [0]
    assert [row["seed"] for row in sweep(config, overrides=["seeds=[5]"]).rows()] == [5]


def test_a_lease_is_refused_while_its_holder_lives_and_taken_once_it_is_dead(tmp_path, monkeypatch):
    monkeypatch.setattr(output_lock, "SECONDS_A_BEAT", 0.5)
    output, threads = Location.of(tmp_path), threading.active_count()
    with output_lock._lease(output):
        with pytest.raises(UserError, match="another sweep"), output_lock._lease(output):
            pass
        left_by_a_kill = (output / ".lock").read()
    assert not (output / ".lock").exists() and threading.active_count() == threads
    (output / ".lock").write(left_by_a_kill)
    with output_lock._lease(output):
        assert (output / ".lock").read() != left_by_a_kill


def searching(folder, **search):
    """A method whose `power` is far from the 2 that suits these blobs."""
    ranges = {"mine": {"power": {"low": 0.05, "high": 4.0}}}
    search = {"ranges": ranges, "candidates": 5, "at_once": 3, "seeds": [100, 101], **search}
    return write_config(
        folder, methods=[own_method(folder, label="mine", power=0.05)], search=search
    )


def candidates(run):
    with (run / "search" / "candidates.csv").open(encoding="utf-8-sig") as file:
        return list(csv.DictReader(file))


def test_a_search_runs_its_best_candidate_on_the_test_seeds(tmp_path):
    results = sweep(searching(tmp_path))
    given, tuned = results.rows()
    assert (given["method"], tuned["method"], tuned["seed"]) == ("mine", "mine_tuned", 0)
    assert tuned["accuracy"] > given["accuracy"]

    means = Results(tmp_path / "run" / "search").trials().groupby("method")["accuracy"].mean()
    listed = {row["method"]: row for row in candidates(tmp_path / "run")}
    assert {name: float(row["accuracy"]) for name, row in listed.items()} == pytest.approx(
        dict(means)
    )
    assert len(listed) == 1 + 5
    power = results.store.manifest().cells[1].setup["settings"]["power"]
    assert power == float(listed[means.idxmax()]["power"])


def test_a_candidate_that_was_lucky_on_the_searchs_seeds_does_not_win(tmp_path):
    config = load_config(searching(tmp_path))

    def run(grid):
        is_lucky = grid.seeds == config.search.seeds
        scores = {m.label: 0.5 if m.label == "mine_0" else is_lucky for m in grid.methods}
        return [{"method": m, "status": "done", "accuracy": score} for m, score in scores.items()]

    given, tuned = run_search(config, config.search, run, print).methods
    assert (tuned.label, tuned.options) == ("mine_tuned", given.options)


def test_a_search_resumes_with_the_same_candidates(tmp_path):
    config, ended = searching(tmp_path), []

    class Interrupt(Watcher):
        def finished(self, trial, row):
            ended.append(trial)
            if len(ended) == 9:  # within the second round
                raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        sweep(config, watchers=[Interrupt()])
    resumed = sweep(config, watchers=[Interrupt()])
    assert len(ended) == 6 * 2 + 2 * 4 + 2 and len(tasks_begun(tmp_path)) == 4 * len(ended)
    undisturbed = sweep(config, output=tmp_path / "undisturbed")
    assert candidates(tmp_path / "run") == candidates(tmp_path / "undisturbed")
    assert outcome(resumed.store) == outcome(undisturbed.store)


def test_the_test_split_takes_no_part_in_a_search(tmp_path):
    config, (vectors, labels) = searching(tmp_path, candidates=2), blobs()
    is_test = [row % 5 == 0 for row in range(len(labels))]
    splits = ["test" if flag else "train" for flag in is_test]
    accuracies = []
    for run in ("first", "second"):
        write_table(tmp_path / "blobs.parquet", vectors, labels, split=splits)
        accuracies.append(sweep(config, output=tmp_path / run).rows()[0]["accuracy"])
        vectors[is_test] *= -1
    assert accuracies[0] != accuracies[1]
    assert candidates(tmp_path / "first") == candidates(tmp_path / "second")


@pytest.mark.parametrize(
    ("search", "message"),
    [
        ({"ranges": {"mien": {"power": [1]}}}, "search: ranges: .* Did you mean 'mine'"),
        ({"ranges": {"mine": {"pwoer": [1]}}}, "Did you mean 'power'"),
        ({"ranges": {"mine": {"power": [1, "high"]}}}, "power: .*not 'high'"),
        ({"ranges": {"mine": {"power": {"low": 2, "high": 1}}}}, "power: .* low below high"),
        ({"measure": "acuracy"}, "search: measure: .* Did you mean 'accuracy'"),
    ],
)
def test_a_mistake_in_a_search_is_found_before_it_starts(tmp_path, search, message):
    with pytest.raises(UserError, match=message):
        plan_sweep(searching(tmp_path, **search))
