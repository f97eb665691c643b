import importlib
import re
import sys

import numpy as np
import pytest

from couq_dist import plan_sweep
from couq_dist.errors import UserError
from couq_dist.experiment import plan as planning
from couq_dist.experiment.config import load_config
from couq_dist.experiment.plan import make_plan, user_modules
from couq_dist.methods.user_code import UserCode, make_importable
from tests.engine.sweeps import OWN_METHOD, blobs, write_config, write_table

METHODS = ["couq", "oracle", OWN_METHOD]


@pytest.fixture
def file(tmp_path):
    return write_config(tmp_path, methods=METHODS, budgets=[0.1, 0.2], seeds=[0, 1])


def plan(file, *overrides, device="cpu"):
    return make_plan(load_config(file, overrides), device)


def keys(plan):
    return {trial.key for trial in plan.trials}


def to_rerun(before, after):
    return {trial.method for trial in after.trials if trial.key not in keys(before)}


def test_the_grid_runs_a_method_without_a_budget_once(file):
    trials = plan(file, "increments=[1, 2]", "backbones=[resnet18, resnet50]").trials
    cells = {(t.method, t.budget, t.increment, t.seed) for t in trials}
    assert len(trials) == len(cells) == len({t.key for t in trials}) == (2 + 1 + 2) * 2 * 2
    assert {t.budget for t in trials if t.method == "oracle"} == {None}
    assert {t.backbone for t in trials} == {None}, "backbones do not apply to embeddings"


@pytest.mark.parametrize(
    ("override", "affected"),
    [
        ("methods.couq.query=top", ["couq"]),
        ("budgets=[0.1, 0.3]", ["couq", OWN_METHOD]),
        ("datasets.0.settings.hidden=8", ["couq", "oracle"]),
        ("datasets.0.drift=0.1", METHODS),
        ("datasets.0.max_per_class=110", METHODS),
        ("evaluation=validation", METHODS),
        ("methods.couq.query=ambiguous", []),
        ("methods.couq.label=renamed", []),
        ("datasets.0.name=renamed", []),
        ("datasets.0.backbone=resnet18", []),
        ("fit_actors=2", []),
        ("seeds=[1]", []),
    ],
)
def test_a_setting_changes_the_keys_of_exactly_what_it_affects(file, override, affected):
    assert to_rerun(plan(file), plan(file, override)) == set(affected)


def test_keys_follow_the_data_the_code_and_the_device(file, tmp_path, monkeypatch):
    before = plan(file)
    assert to_rerun(before, plan(file, device="cuda")) == set(METHODS)
    with monkeypatch.context() as patch:
        patch.setattr(planning, "REVISION", planning.REVISION + 1)
        assert to_rerun(before, plan(file)) == set(METHODS)

    helper = tmp_path / "mishaps.py"
    helper.write_text(helper.read_text() + "EDITED = True\n")
    assert to_rerun(before, plan(file)) == {OWN_METHOD}

    vectors, labels = blobs()
    vectors[5, 5] += 1
    write_table(tmp_path / "blobs.parquet", vectors, labels)
    assert to_rerun(before, plan(file)) == set(METHODS)


def test_keys_do_not_follow_the_folder(file, tmp_path_factory):
    moved = write_config(tmp_path_factory.mktemp("moved"), methods=METHODS, budgets=[0.1, 0.2])
    assert keys(plan(moved, "seeds=[0, 1]")) == keys(plan(file))


def test_an_edited_method_is_imported_afresh(file, tmp_path):
    plan(file)
    module = tmp_path / "nearest_mean.py"
    module.write_text(module.read_text().replace("float = 2.0", "float = 1.25"))
    assert plan(file).trials[-1].setup["settings"]["power"] == 1.25


def test_a_methods_own_setting_outranks_the_data_sets(file):
    trials = plan(file, "datasets.0.settings.buffer=50", "methods.couq.buffer=70").trials
    buffers = {trial.method: trial.setup["settings"]["buffer"] for trial in trials}
    assert buffers == {"couq": 70, "oracle": 50, OWN_METHOD: 50}


@pytest.mark.parametrize(
    ("override", "message"),
    [
        ("methods=[dmf]", r"methods\.dmf: .*Did you mean 'dfm'"),
        ("methods.couq.querry=top", r"methods\.couq: .*Did you mean 'query'"),
        ("methods=[absent:Learner]", r"methods\.absent:Learner: .*absent"),
        ("methods=[__main__:Learner]", "Move the class to a module"),
        ("datasets.0.settings.bufer=5", r"datasets\.blobs\.settings: .*Did you mean 'buffer'"),
        ("datasets.0.path=absent", r"datasets\.blobs: There is no file or folder"),
        ("increments=[2, 7]", r"datasets\.blobs: increment: 7"),
        ("datasets.0.max_per_class=3", r"datasets\.blobs: Class 'class-0' is too small"),
        ("budgets=[0.2, 0.001]", r"budgets: 0\.001 allows no label on blobs"),
        ("fit_library=cuml", "fit_library: cuml needs a GPU"),
    ],
)
def test_a_mistake_anywhere_in_the_grid_is_found_first(file, override, message):
    with pytest.raises(UserError, match=f"{re.escape(str(file))}: .*{message}"):
        plan(file, override)


def test_the_budget_that_a_refusal_offers_is_accepted(file):
    with pytest.raises(UserError) as refusal:
        plan(file, "budgets=0.001")
    offered = re.search(r"at least ([\d.]+),", str(refusal.value))[1]
    assert plan(file, f"budgets={offered}").pending


def test_nan_features_are_found_first(file, tmp_path):
    vectors, labels = blobs()
    vectors[700, 3] = np.nan
    write_table(tmp_path / "blobs.parquet", vectors, labels)
    with pytest.raises(UserError, match="sample-700"):
        plan_sweep(file)


def test_a_mistyped_backbone_is_found_first(file):
    dataset = "{name: digits, builtin: digits, initial_classes: 4, increment: 2}"
    with pytest.raises(UserError, match="Did you mean 'vit_small_patch16_224"):
        plan(file, f"datasets=[{dataset}]", "backbones=[vit_smal_patch16_224.dino]")


def test_a_grid_past_the_limit_is_refused(file):
    with pytest.raises(UserError, match="the grid has 120,000 trials"):
        make_plan(load_config(file).model_copy(update={"seeds": range(20_000)}), "cpu")


def test_only_what_a_method_imports_is_shipped(file, tmp_path):
    assert set(user_modules(load_config(file))) == {"nearest_mean.py", "mishaps.py"}
    sources = {
        "lab/__init__.py": "",
        "lab/learners/mine.py": "from . import near\ndef f():\n    from ..far import g\nimport os",
        "lab/learners/near.py": "import top",
        "lab/far.py": "",
        "top.py": "import lab.learners.mine",
    }
    for name, source in {**sources, "lab/passwords.py": ""}.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(source)
    assert set(UserCode.find("lab.learners.mine:Mine", str(tmp_path)).files) == set(sources)
    assert UserCode.find("filelock:Installed", str(tmp_path)).is_installed


@pytest.fixture
def two_methods(tmp_path, monkeypatch):
    """Two modules that read one helper. Returns a function that finds their code as it is now."""
    monkeypatch.setattr(sys, "path", [str(tmp_path), *sys.path])
    monkeypatch.setattr("couq_dist.methods.user_code._sources_in_use", {})
    (tmp_path / "lab_helper.py").write_text("VALUE = 1")
    for name in ("lab_a", "lab_b"):
        (tmp_path / f"{name}.py").write_text("from lab_helper import VALUE")
    yield lambda: [UserCode.find(f"{name}:Method", str(tmp_path)) for name in ("lab_a", "lab_b")]
    for name in ("lab_a", "lab_b", "lab_helper"):
        sys.modules.pop(name, None)


def values():
    return [importlib.import_module(name).VALUE for name in ("lab_a", "lab_b")]


def test_a_worker_runs_the_code_that_was_keyed(two_methods, tmp_path):
    keyed = two_methods()
    (tmp_path / "lab_a.py").write_text("VALUE = 'edited during the sweep'")
    make_importable(keyed)
    assert values() == [1, 1]


@pytest.mark.parametrize("has_swept", [False, True])
def test_an_edited_helper_reaches_all_that_a_notebook_imported(two_methods, tmp_path, has_swept):
    if has_swept:
        make_importable(two_methods())
    assert values() == [1, 1]
    (tmp_path / "lab_helper.py").write_text("VALUE = 22")
    make_importable(two_methods())
    assert values() == [22, 22]
