import importlib
import json
import re
from pathlib import Path

import numpy as np
import pytest
import safetensors.numpy

from couq_dist import UserError
from couq_dist.methods import resolve
from couq_dist.methods.parts.queries import QUERIES
from couq_dist.methods.saved import load_learner, save_learner
from tests import synthetic


@pytest.mark.parametrize(
    ("name", "options", "message"),
    [
        ("coq", {}, "Did you mean 'couq'"),
        ("couq", {"qeury": "top"}, "Did you mean 'query'"),
        ("couq", {"query": "best"}, "query: there is no strategy 'best'. .*ambiguous"),
        ("couq", {"sigmas": float("nan")}, "sigmas: .*finite number, not nan"),
        ("no_such_module:Method", {}, "No module named 'no_such_module'"),
        ("json:JSONDecoder", {}, "must be a subclass"),
        ("couq_dist:Learner", {}, "must implement learn_start and learn_task"),
    ],
)
def test_a_mistake_is_named(name, options, message):
    with pytest.raises(UserError, match=message):
        resolve(name, options)


@pytest.fixture
def documented(tmp_path, monkeypatch):
    """Installs the docs' example method, with some of its text replaced, under a new name."""
    page = (Path(__file__).parents[2] / "docs" / "methods.md").read_text(encoding="utf-8")
    source = re.search(r"```python\n(# farthest\.py.*?)```", page, re.DOTALL)[1]
    monkeypatch.syspath_prepend(tmp_path)

    def install(module, old="", new=""):
        (tmp_path / f"{module}.py").write_text(source.replace(old, new), encoding="utf-8")
        importlib.invalidate_caches()
        return resolve(f"{module}:Farthest")

    return install


def test_the_documented_method_learns(documented):
    summary = synthetic.trial(documented("farthest_as_documented")).run()
    assert summary.accuracy > 0.9
    assert summary.auroc > 0.9


def test_a_users_method_is_keyed_by_its_source(documented):
    plain, same = documented("farthest_keyed"), documented("farthest_keyed")
    edited = documented("farthest_keyed", "argmax()", "argmin() + 0")
    assert plain.identity() == same.identity() != edited.identity()


def test_a_method_cannot_overspend(documented):
    greedy = documented("farthest_greedy", "range(budget)", "range(budget + 1)")
    with pytest.raises(ValueError, match="with 0 left in its budget"):
        synthetic.trial(greedy).run()


def test_a_newer_or_damaged_file_is_refused():
    method = resolve("dfm")
    learner = method.build(seed=0)
    learner.fit(*synthetic.classes())
    content = save_learner(method, learner)
    with pytest.raises(UserError, match="damaged"):
        load_learner(content[:-9])

    arrays = safetensors.numpy.load(content)
    header = json.loads(arrays["header.json"].tobytes()) | {"format_version": 9}
    arrays["header.json"] = np.frombuffer(json.dumps(header).encode(), np.uint8)
    with pytest.raises(UserError, match="format 9"):
        load_learner(safetensors.numpy.save(arrays))


@pytest.mark.parametrize("query", QUERIES)
@pytest.mark.parametrize("name", ["couq", "er_margin", "gbcl", "ccic"])
def test_any_query_strategy_goes_with_any_method(name, query):
    trial = synthetic.trial(synthetic.cheap(name, query=query, steps=2))
    asked = []
    trial.step()
    learner, task = trial.learner, trial.stream.tasks[1]
    learner.begin_task(trial.features[task.rows], 11)
    while learner.in_task:
        asked += learner.ask().tolist()
        learner.tell(task.answers[learner.ask()])
    assert len(asked) == len(set(asked)) == 11
