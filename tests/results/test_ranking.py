"""Fair ranks, the notices under them, and several runs as one."""

import json
from dataclasses import replace

import pytest

from couq_dist.results.leaderboard import SETTING, leaderboard
from couq_dist.results.run import Results


def trials(*rows):
    """From (method, dataset, budget, the AUROC of each seed or None for a failure)."""
    return [
        {"dataset": dataset, "backbone": None, "method": method, "budget": budget}
        | {"increment": 2, "seed": seed, "status": "failed" if auroc is None else "done"}
        | {"auroc": auroc, "accuracy": None}
        for method, dataset, budget, aurocs in rows
        for seed, auroc in enumerate(aurocs)
    ]


def ranks(board):
    return [(row["method"], row["rank"], row["shared"]) for row in board]


def test_a_crash_on_a_hard_seed_gains_nothing():
    board = leaderboard(
        trials(
            ("broken", "a", 0.1, [None, None, None]),
            ("copy", "a", 0.1, [0.9, 0.9, None]),
            ("worse", "a", 0.1, [0.8, 0.8, 0.8]),
            ("original", "a", 0.1, [0.9, 0.9, 0.1]),
        )
    )
    assert ranks(board) == [
        ("original", 1, 2),
        ("copy", 2, 2),
        ("worse", 3, 2),
        ("broken", None, None),
    ]


def test_methods_are_not_ranked_on_different_data_sets_or_budgets():
    rows = trials(
        ("early", "easy", 0.1, [0.8]),
        ("early", "easy", 0.5, [1.0]),
        ("early", "hard", 0.1, [None]),
        ("late", "easy", 0.1, [0.85]),
        ("late", "hard", 0.1, [0.1]),
        ("free", "easy", None, [0.82]),
    )
    assert ranks(leaderboard(rows, ["method"])) == [("late", 1, 1), ("free", 2, 1), ("early", 3, 1)]
    apart = trials(("one", "easy", 0.1, [0.8]), ("other", "hard", 0.1, [0.9]))
    assert ranks(leaderboard(apart, ["method"])) == [("one", None, None), ("other", None, None)]
    assert ranks(leaderboard(trials(("one", "a", 0.1, [None])))) == [("one", None, None)]


def test_every_format_owns_up_to_validation_gaps_and_filters(couq, make, tmp_path):
    setup = {"protocol": {"evaluation": "validation"}}
    cells = [replace(cell, setup=setup) for cell in make.grid(method=["couq", "dfm", "random"])]
    make.run(tmp_path, cells, pending=cells[3:6], failed=cells[:1])
    arguments = ("results", tmp_path, "--method", "couq", "--method", "dfm")
    table, sheet = couq(*arguments), couq(*arguments, "--format", "csv")
    for notice in ("on validation", "3 of 6 trials are pending", "1 of 6 trials failed", "6 of 9"):
        assert notice in table.stdout
        assert notice in sheet.stderr
    assert "0 of 3" in table.stdout
    assert "unseen AUROC" in table.stdout


def test_runs_pair_and_a_trial_in_both_counts_once(couq, make, tmp_path):
    first, second = make.grid(method=["couq", "dfm"]), make.grid(method=["dfm", "random"])
    make.run(tmp_path / "a", first, name="a")
    make.run(tmp_path / "b", second, failed=second[:1], name="b")
    make.run(tmp_path / "whole", make.grid(method=["couq", "dfm", "random"]))
    rows = json.loads(couq("results", tmp_path / "a", tmp_path / "b", "--format", "json").stdout)
    assert rows == Results(tmp_path / "whole").rows()


@pytest.mark.parametrize(
    ("setup", "axis", "name"),
    [
        ({"protocol": {"evaluation": "validation"}}, "dataset", "eurosat"),
        ({"revision": 9}, "dataset", "eurosat"),
        ({"settings": {"buffer": 9}}, "method", "couq"),
    ],
)
def test_one_name_for_two_things_is_told_apart(make, tmp_path, setup, axis, name):
    make.run(tmp_path / "a", [make.cell(seed=0)], name="a")
    make.run(tmp_path / "b", [replace(make.cell(seed=1), setup=setup)], name="b")
    rows = Results(tmp_path / "a", tmp_path / "b").rows()
    assert [row[axis] for row in rows] == [f"{name} [a]", f"{name} [b]"]


@pytest.mark.parametrize("by", [SETTING, ["method"], ["seed"], ["dataset", "method"]])
@pytest.mark.parametrize("budgets", [[None], [0.1, None], [0, 20, None]])
def test_a_run_that_has_just_begun_keeps_every_group(by, budgets):
    rows = trials(*((f"at {budget}", "a", budget, [None, None]) for budget in budgets))
    board = leaderboard(rows, by)
    assert sum(row["failed"] for row in board) == len(rows)
    assert {row["rank"] for row in board} == {None}
