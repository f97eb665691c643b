import itertools
import random
import subprocess
import sys
from types import SimpleNamespace

import pytest

from couq_dist.experiment.records import Cell, IterationRecord, TaskRecord
from couq_dist.io.keys import content_key
from couq_dist.results.store import ResultStore

VIT_S = "vit_small_patch16_224.dino"
BUDGET_FREE = {"couq_unsupervised", "dfm", "incdfm", "oracle"}


def cell(method="couq", seed=0, dataset="eurosat", backbone=VIT_S, budget=0.0125, increment=2):
    place = (dataset, backbone, method, None if method in BUDGET_FREE else budget, increment, seed)
    return Cell(content_key(place), *place)


def records(cell):
    """Made-up records of three tasks, which differ from cell to cell."""
    draw = random.Random(cell.key).uniform
    detects, classifies = cell.method not in ("oracle", "random"), "dfm" not in cell.method
    allowed = 0 if cell.budget is None else 10
    used = 500 if cell.method == "oracle" else allowed
    tasks = [
        TaskRecord(
            task=task,
            classes_seen=2 + 2 * task,
            new_classes=2,
            pool_size=500 * bool(task),
            labels_allowed=allowed * bool(task),
            labels_used=used * bool(task),
            classes_found=2 * bool(task),
            pseudo_labels=40,
            pseudo_precision=draw(0.8, 1),
            measures={
                "auroc": draw(0.7, 1) if task and detects else None,
                "accuracy": (0.99 if used > allowed else draw(0.5, 0.9)) if classifies else None,
            },
            seconds=draw(0.1, 0.2),
        )
        for task in range(3)
    ]
    iterations = [
        IterationRecord(
            task=task,
            iteration=iteration,
            labels_used=used,
            classes_found=2,
            pseudo_labels=10 * iteration,
            pseudo_precision=draw(0.8, 1) if iteration else None,
            pool_auroc=draw(0.7, 1) if detects else None,
            threshold=1.0 if detects else None,
            old_scores=sorted(draw(0, 1) for _ in range(5)) if detects else None,
            new_scores=sorted(draw(1, 2) for _ in range(5)) if detects else None,
            seconds=0.01,
        )
        for task, iteration in itertools.product((1, 2), range(3))
    ]
    return tasks, iterations


def grid(**axes):
    axes = {"method": ["couq"], "seed": range(3)} | axes
    places = itertools.product(*axes.values())
    cells = [cell(**dict(zip(axes, place, strict=True))) for place in places]
    return list({cell.key: cell for cell in cells}.values())


def run(place, cells, pending=(), failed=(), name="made up", error="ValueError: no luck"):
    store = ResultStore(place)
    store.begin(name, {"name": name}, cells)
    for cell in cells:
        if cell in failed:
            store.write_failed(cell, error)
        elif cell not in pending:
            store.write_done(cell, *records(cell))
    return store


@pytest.fixture(scope="session")
def make():
    return SimpleNamespace(cell=cell, records=records, grid=grid, run=run)


@pytest.fixture
def couq(monkeypatch, capsys):
    """Runs the command in this process."""
    from couq_dist.cli.main import main

    def call(*arguments):
        monkeypatch.setattr(sys, "argv", ["couq", *map(str, arguments)])
        code = 0
        try:
            main()
        except SystemExit as exit:
            code = exit.code or 0
        return subprocess.CompletedProcess(arguments, code, *capsys.readouterr())

    return call


@pytest.fixture(scope="session")
def awkward_names():
    return [
        "=HYPERLINK(A1)",
        '</script><img src=x onerror="document.title=1">',
        "[bold red]a|b[/] *c* `d` _e_",
        r"$\alpha_1$ 50% #1 {x} \input{y} ~^&",
        "two\nlines\x1b[31m",
        "2",
    ]
