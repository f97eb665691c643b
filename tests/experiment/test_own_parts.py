"""The docs' own protocol, measure and trial, run as they are printed."""

import re
import sys
from pathlib import Path

import pytest

import couq_dist
from couq_dist.errors import UserError
from couq_dist.experiment.plan import user_modules
from tests import synthetic
from tests.engine.sweeps import write_table

DOCS = Path(__file__).parents[2] / "docs"


def blocks(page):
    return re.findall(r"```\w+\n(.*?)```", (DOCS / page).read_text(), re.DOTALL)


@pytest.fixture
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", [str(tmp_path), *sys.path])
    write_table("mine.parquet", *synthetic.classes())
    for block in blocks("protocol.md"):
        if named := re.match(r"# (\w+\.\w+)\n", block):
            assert block.count("\n") <= 20
            Path(named[1]).write_text(block)
    yield tmp_path
    for module in ("trickle", "fairness"):
        sys.modules.pop(module, None)


def sweep(*overrides):
    return couq_dist.sweep("own.yaml", overrides=overrides, progress=False, in_process=True)


def test_a_protocol_and_a_measure_of_ones_own(folder):
    results = couq_dist.sweep("own.yaml", progress=False)  # on Ray, so that both must travel
    [trial], tasks, classes = results.rows(), results.tasks(), results.classes()
    # Of a class's 150 samples, 78 arrive with it.
    assert list(tasks.pool_size) == [0, 2 * 10 + 2 * 5, 4 * 10 + 2 * 73 + 2 * 5]
    assert list(tasks.labels_used) == [0, 10, 10]
    assert trial["worst"] == tasks.worst.iloc[-1] == classes.accuracy.min()
    assert "worst %" in repr(results)
    assert user_modules(couq_dist.load_config("own.yaml")).keys() == {"trickle.py", "fairness.py"}

    alone = couq_dist.run_trial(
        "mine.parquet",
        sys.modules["trickle"].Trickle(initial_classes=2, increment=2, first=5),
        "nearest_mean",
        budget=10,
        measures={"worst": sys.modules["fairness"].worst},
    )
    assert trial.items() >= (vars(alone.summary) | {"seconds": trial["seconds"]}).items()
    assert [task.asked for task in alone.tasks] == list(map(list, tasks.asked))


@pytest.mark.parametrize("file", ["trickle.py", "fairness.py"])
def test_an_edit_to_either_changes_the_keys(folder, file):
    [before] = couq_dist.plan_sweep("own.yaml").trials
    Path(file).write_text(Path(file).read_text() + "EDITED = True\n")
    assert couq_dist.plan_sweep("own.yaml").trials[0].key != before.key


@pytest.mark.parametrize(
    ("override", "message"),
    [
        ("datasets.0.frist=3", r"datasets\.mine\.frist: unknown key\. Did you mean 'first'"),
        ("datasets.0.protocol=fairness:worst", "must be a subclass of couq_dist.BaseProtocol"),
        ("measures=fairness:worst_class", r"measures: .* must be a couq_dist\.Measure"),
        ("measures=fairness:accuracy", "have a column 'accuracy' already"),
        ("measures=accuracy", "List only your own"),
        ("measures=absent:worst", "The measure 'absent:worst' cannot be loaded"),
    ],
)
def test_a_mistake_is_named(folder, override, message):
    with pytest.raises(UserError, match=f"own.yaml: .*{message}"):
        couq_dist.plan_sweep("own.yaml", overrides=[override])


def test_a_trial_in_ones_own_process_takes_a_class_from_anywhere(folder):
    class Broken(couq_dist.ReplayLearner):
        def learn_task(self, pool, budget):
            raise ZeroDivisionError

    protocol = couq_dist.Protocol(initial_classes=2, increment=2)
    with pytest.raises(ZeroDivisionError):
        couq_dist.run_trial("mine.parquet", protocol, Broken, budget=5, settings={"head": "kernel"})
    with pytest.raises(UserError, match=r"budget: 2\.5 is not a share"):
        couq_dist.run_trial("mine.parquet", protocol, budget=2.5)


def test_a_listed_setting_is_an_axis_and_a_column(folder):
    listed = "{name: nearest_mean, query: [random, kmeans], whitening: [1, 2.5]}"
    results = sweep(f"methods=[{listed}, maxherding]", "budgets=[0, 10]")
    trials = results.where(budget=10).rows()
    assert [(row["query"], row["whitening"]) for row in trials] == [
        *(("random", 1), ("random", 2.5), ("kmeans", 1), ("kmeans", 2.5), (None, None))
    ]
    assert trials[1]["method"] == "nearest_mean (query=random, whitening=2.5)"
    assert set(results.where(query="kmeans").tasks().whitening) == {1, 2.5}
    assert sorted(results.leaderboard(["query"]).done) == [2, 4, 4]
    assert set(results.where(budget=0).trials().labels_used) == {0}
    one = ["methods=[{name: nearest_mean, query: random, whitening: 2.5}]"]
    assert couq_dist.plan_sweep("own.yaml", overrides=one).trials[0].key == trials[1]["key"]
