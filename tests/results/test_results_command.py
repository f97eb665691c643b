import csv
import io
import json
import subprocess
import sys

import pandas as pd
import pytest

from couq_dist.results.run import Results


@pytest.fixture(scope="module")
def run(make, tmp_path_factory):
    cells = make.grid(method=["random", "couq", "dfm"], budget=[0.0125, 0.05], dataset=["a", "b"])
    return make.run(tmp_path_factory.mktemp("run"), cells, cells[:1], cells[1:2]).location


def test_json_and_csv_have_a_row_a_trial_and_match_python(couq, run):
    rows = json.loads(couq("results", run, "--format", "json").stdout)
    assert len(rows) == 2 * 3 * (2 + 2 + 1)
    promised = "dataset backbone method budget increment seed status auroc accuracy labels_used"
    assert all({*promised.split(), "seconds"} <= row.keys() for row in rows)
    assert rows == Results(run).rows()
    sheet = pd.read_csv(io.StringIO(couq("results", run, "--format", "csv").stdout))
    pd.testing.assert_frame_equal(sheet, Results(run).trials(), check_dtype=False)


@pytest.mark.parametrize("by", ["dataset,method,budget", "method", "seed"])
def test_groups_agree_with_pandas(couq, run, by):
    columns = by.split(",")
    text = couq("results", run, "--group-by", by, "--format", "csv").stdout
    groups = Results(run).trials().groupby(columns, dropna=False)
    expected = groups.agg(
        auroc=("auroc", "mean"),
        accuracy_std=("accuracy", "std"),
        done=("status", lambda status: (status == "done").sum()),
    ).reset_index()
    for found in (pd.read_csv(io.StringIO(text)), Results(run).leaderboard(columns)):
        found = found.sort_values(columns, ignore_index=True)
        pd.testing.assert_frame_equal(found[expected.columns], expected, check_dtype=False)


def test_the_leaderboard_ranks_and_owns_up_to_missing_trials(couq, run):
    text = couq("results", run, "--budget", 0.0125).stdout
    assert text == repr(Results(run, budget=0.0125))
    lines = [line for line in text.splitlines() if line.startswith("a ")]
    means = Results(run, budget=0.0125, dataset="a").trials().groupby("method").auroc.mean()
    ranked = means.sort_values(ascending=False)
    assert [line.split()[1] for line in lines] == list(ranked.index)
    assert f" {100 * ranked.iloc[0]:.1f} ± " in lines[0]
    assert lines[-1].endswith("2 of 3")
    assert "2 of 3, 1 failed" in text


def test_a_method_that_ignores_the_budget_stands_at_every_budget(couq, run):
    filters = ["--budget", 0.05, "--method", "couq", "--method", "dfm", "--seed", 1]
    for per, count in (("trial", 4), ("task", 12), ("iteration", 24)):
        rows = json.loads(couq("results", run, *filters, "--per", per, "--format", "json").stdout)
        assert {(row["method"], row["budget"]) for row in rows} == {("couq", 0.05), ("dfm", None)}
        assert len(rows) == count
        assert len(couq("results", run, *filters, "--per", per).stdout.splitlines()) == 2 + count


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["--method", "cuoq"], "Did you mean 'couq'?"),
        (["--budget", "5"], "Choose from 0.0125, 0.05"),
        (["--status", "ok"], "done, failed, pending"),
        (["--group-by", "methods"], "Did you mean 'method'?"),
        (["--group-by", "method", "--per", "task"], "one of the two"),
    ],
)
def test_a_mistake_exits_2_with_the_fix(couq, run, arguments, message):
    result = couq("results", run, *arguments)
    assert (result.returncode, result.stdout) == (2, "")
    assert message in result.stderr


@pytest.mark.parametrize("command", ["results", "report"])
def test_what_is_no_run_is_refused(couq, tmp_path, command):
    (tmp_path / "config.yaml").touch()
    for place in (tmp_path, tmp_path / "absent", tmp_path / "config.yaml"):
        result = couq(command, place)
        assert result.returncode == 2
        assert f"{place} holds no run" in result.stderr


def test_names_stay_text(couq, make, tmp_path, awkward_names):
    make.run(tmp_path, make.grid(method=awkward_names, seed=[0]))
    text = couq("results", tmp_path).stdout
    assert "[bold red]a|b[/]" in text
    assert r"two\nlines\x1b[31m" in text
    sheet = csv.DictReader(io.StringIO(couq("results", tmp_path, "--format", "csv").stdout))
    assert [row["method"] for row in sheet] == ["'=HYPERLINK(A1)", *awkward_names[1:]]


def test_it_imports_nothing_slow(run):
    command = [sys.executable, "-X", "importtime", "-c", "import couq_dist.cli.main as m; m.main()"]
    result = subprocess.run([*command, "results", str(run)], capture_output=True, text=True)
    imported = {line.rpartition("|")[2].strip() for line in result.stderr.splitlines()}
    assert "AUROC" in result.stdout
    assert "pyarrow" in imported
    assert not imported & {"matplotlib", "scipy", "torch", "ray"}
