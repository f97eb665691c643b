import re
from pathlib import Path

import pytest

from couq_dist.errors import UserError
from couq_dist.experiment.config import load_config
from couq_dist.experiment.stream import Protocol

EXAMPLE = """
name: eurosat
datasets:
  - {name: eurosat, path: data/eurosat, label_column: label, initial_classes: 2, increment: 2}
backbones: [vit_small_patch16_224.dino]
methods:
  - couq
  - {name: couq, label: couq_top, query: top}
budgets: [0.00625, 1e-2]
increments: [1, 2]
seeds: [0, 1, 2]
"""


@pytest.fixture
def file(tmp_path, monkeypatch):
    for folder in ("configs", "elsewhere"):
        (tmp_path / folder).mkdir()
    monkeypatch.chdir(tmp_path / "elsewhere")
    (tmp_path / "configs" / "sweep.yaml").write_text(EXAMPLE)
    return tmp_path / "configs" / "sweep.yaml"


def test_inputs_are_beside_the_file_and_outputs_in_the_working_folder(file):
    config = load_config("../configs/sweep.yaml", ["backbones.0.weights=w.pth", "feature_store=f"])
    assert config.datasets[0].path == str(file.parent / "data" / "eurosat")
    assert config.backbones[0].weights == str(file.parent / "w.pth")
    assert config.output == str(Path.cwd() / "runs" / "eurosat")
    assert config.feature_store == str(Path.cwd() / "f")
    assert load_config(file, ["output=a"], output="s3://bucket/b").output == "s3://bucket/b"
    assert config.budgets == (0.00625, 0.01)
    assert [(m.label, m.options) for m in config.methods] == [
        ("couq", {}),
        ("couq_top", {"query": "top"}),
    ]


def test_a_config_survives_a_trip_as_json(file, monkeypatch):
    config = load_config(file, ["datasets.0.backbone=resnet18", "datasets.0.settings.buffer=9"])
    monkeypatch.chdir(file.parent)
    assert load_config(config.model_dump(mode="json")) == load_config(config) == config


def test_a_dict_with_paths_and_ranges_is_left_unchanged(tmp_path):
    dataset = {"name": "a", "path": tmp_path, "initial_classes": 2, "increment": 1}
    fields = {"datasets": [dataset], "seeds": range(3)}
    config = load_config(fields, ["datasets.a.drift=0.1"])
    assert (config.seeds, config.datasets[0].path) == ((0, 1, 2), str(tmp_path))
    assert "drift" not in dataset


def test_overrides_go_by_position_or_name(file):
    config = load_config(
        file,
        [
            "seeds=7",
            "datasets.eurosat.drift=0.1",
            "methods.couq.iterations=3",
            "methods.couq_top.query=random",
            "backbones.vit_small_patch16_224.dino.image_size=96",
        ],
    )
    assert (config.seeds, config.datasets[0].drift) == ((7,), 0.1)
    assert [m.options for m in config.methods] == [{"iterations": 3}, {"query": "random"}]
    assert config.backbones[0].image_size == 96


def test_a_data_set_takes_every_field_of_the_protocol_and_inherits_the_rest():
    untidy = Protocol(
        initial_classes=3,
        increment=2,
        evaluation="test",
        new_per_class=5,
        old_per_new=20,
        long_tail=10,
        quiet_tasks=1,
        label_noise=0.1,
        drift=0.1,
    )
    datasets = [
        {"name": "tidy", "path": "x", "initial_classes": 3},
        {"name": "untidy", "path": "x", **untidy.model_dump()},
    ]
    config = load_config({"datasets": datasets, "increments": [2], "evaluation": "validation"})
    assert [dataset.build_protocol(2) for dataset in config.datasets] == [
        Protocol(initial_classes=3, increment=2, evaluation="validation"),
        untidy,
    ]


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_a_file_saved_on_windows(file, encoding):
    expected = load_config(file)
    file.write_text(EXAMPLE, encoding, newline="\r\n")
    assert load_config(file) == expected


@pytest.mark.parametrize(
    ("override", "message"),
    [
        ("budget=0.1", "sweep.yaml: budget: unknown key. Did you mean 'budgets'?"),
        ("datasets.0.drfit=1", "datasets.0.drfit: unknown key. Did you mean 'drift'?"),
        ("backbones.0.wieghts=9", "0.wieghts: unknown key. Did you mean 'weights'?"),
        ("datasets=[{name: a, path: b, initial_clases: 2}]", "Did you mean 'initial_classes'?"),
        ("datasets=[{name: a, path: b}]", "datasets.0.initial_classes: this key is required."),
        ("datasets=[{name: a, initial_classes: 2}]", "datasets.0: give a `path`"),
        ("datasets=[eurosat]", "datasets.0: give keys and values"),
        ("budgets=[1.25]", "budgets.0: 1.25 is not a share of the pool, nor a count. Write 0.05"),
        ("datasets.0.protocol=discover", "datasets.0.protocol: There is no protocol 'discover'"),
        ("datasets.0.old_per_class=3", "datasets.0.old_per_class: unknown key"),
        ("datasets.0.increment=[2, 0]", "datasets.0.increment: give a count from 1, or a list"),
        ("datasets.0.class_order=[a, a]", "datasets.0.class_order: 'a' is listed twice"),
        ("budgets=[5%]", "budgets.0: '5%' is not a share of the pool"),
        ("budgets=[.nan]", "budgets.0: nan is not a share"),
        ("budgets=[]", "budgets: list at least one."),
        ("seeds=[1, 1]", "seeds: 1 is listed 2 times."),
        ("seeds=[-1]", "seeds.0: Input should be greater than or equal to 0, not -1."),
        ("methods=[couq, {name: couq, query: top}]", "Give each its own `label`."),
        ("methods=[{query: top}]", "methods.0.name: this key is required."),
        ("device=gpu", "device: Input should be 'auto', 'cpu' or 'cuda', not 'gpu'."),
        ("fit_actors=-1", "fit_actors: -1 is neither 'auto' nor a usable count."),
        ("name=../up", "name: '../up' cannot name a folder."),
        ("seeds", "--set seeds: write it as KEY=VALUE"),
        ("seeds=[1", "--set seeds: '[1' is not a YAML value."),
        ("name.x=1", "--set name.x: 'eurosat' has no part 'x'."),
        ("datasets.eurosta.drift=1", "lists no 'eurosta'. Did you mean 'eurosat'?"),
    ],
)
def test_a_mistake_is_named(file, override, message):
    with pytest.raises(UserError, match=re.escape(message)):
        load_config(file, [override])


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (EXAMPLE.encode() + b"seeds: [3]\n", "line 12: this is not valid YAML: the key 'seeds' is"),
        (b"datasets:\n\t- a\n", "line 2: this is not valid YAML"),
        (b"", "holds no settings"),
        (b"PAR1\x15\x00\xff\xfe", "is not text"),
        (None, "No such file"),
    ],
)
def test_a_bad_file_is_named(file, content, message):
    file.unlink() if content is None else file.write_bytes(content)
    with pytest.raises(UserError, match=f"{re.escape(str(file))}.*{message}"):
        load_config(file)


@pytest.mark.parametrize(
    "key", ["output", "feature_store", "datasets.0.path", "backbones.0.weights", "seeds", "name"]
)
def test_a_secret_in_a_uri_is_refused_and_never_shown(file, key):
    with pytest.raises(UserError) as refusal:
        load_config(file, [f"{key}=s3://me:hunter2@bucket/folder"])
    assert "hunter2" not in str(refusal.value)


def test_an_override_reaches_the_data_sets_of_a_loaded_config(file):
    config = load_config(load_config(file), ["evaluation=validation"])
    assert config.datasets[0].evaluation == "validation"
    own = load_config(file, ["datasets.0.evaluation=validation"])
    assert load_config(own, ["seeds=3"]).datasets[0].evaluation == "validation"


def test_an_override_leaves_an_alias_of_its_key_alone(file):
    file.write_text(
        "datasets:\n"
        "  - &a {name: a, path: a, initial_classes: 2, increment: 2, settings: {buffer: 5000}}\n"
        "  - {<<: *a, name: b}\n"
    )
    config = load_config(file, ["datasets.a.settings.buffer=100"])
    assert [dataset.settings["buffer"] for dataset in config.datasets] == [100, 5000]
