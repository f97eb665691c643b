"""A user's subclass is run as it is written, whatever it overrides or holds."""

from dataclasses import replace

import numpy as np
import pytest

from couq_dist.compute.backend import Backend
from couq_dist.compute.fitter import Fitter
from couq_dist.engine.trial_run import Inputs, begin_run, run_trial
from couq_dist.errors import UserError
from couq_dist.experiment.config import load_config
from couq_dist.experiment.plan import make_plan
from couq_dist.methods.propagation import Propagation
from couq_dist.methods.saved import save_learner
from tests import synthetic
from tests.engine.sweeps import untimed, write_config


class Blind(Propagation):
    def task_score(self, features):
        return np.zeros(len(features))


class Remembering(Propagation):
    def __init__(self, *arguments):
        super().__init__(*arguments)
        self.constant, self.notes = [1, 2], {}

    def learn_start(self, features, labels):
        super().learn_start(features, labels)
        self.notes["sign"] = 1

    def task_score(self, features):
        return self.notes.get("sign", -1) * super().task_score(features)


def method(learner):
    return replace(synthetic.cheap("propagation"), learner=learner)


def test_an_overridden_score_is_the_one_tested():
    assert synthetic.trial(method(Blind)).run().auroc == 0.5


def test_saving_names_what_would_be_lost():
    trial = synthetic.trial(method(Remembering))
    trial.step()
    with pytest.raises(UserError, match=r"without losing notes\. "):
        save_learner(trial.method, trial.learner)


def test_a_trial_that_cannot_be_saved_does_not_depend_on_the_trials_before(tmp_path):
    plan = make_plan(load_config(write_config(tmp_path, methods=["propagation"])), "cpu")
    store = begin_run(plan)
    planned = replace(plan.trials[0], resolved_method=method(Remembering))
    inputs = Inputs.load(plan.feature_sets[planned.features])
    first, second = untimed(
        list(run_trial(planned, inputs, store, Backend(), Fitter()))[-1] for _ in range(2)
    )
    assert first == second and first["auroc"] > 0.8


class NotesOnItsHead(Propagation):
    def learn_start(self, features, labels):
        super().learn_start(features, labels)
        self.head.space.gain = 2.0


class KeepsADict(Propagation):
    kept = ("counts",)

    def learn_start(self, features, labels):
        super().learn_start(features, labels)
        self.counts = self.value


class BuildsAPartLate(Propagation):
    kept = ("spare",)

    def learn_start(self, features, labels):
        super().learn_start(features, labels)
        self.spare = self.head


@pytest.mark.parametrize(
    ("learner", "value", "lost"),
    [
        (NotesOnItsHead, None, "head.space.gain"),
        (BuildsAPartLate, None, "spare"),
        *((KeepsADict, value, "counts") for value in ({1: 2}, "text", [[1], [2, 3]], {3})),
    ],
)
def test_what_a_file_cannot_hold_is_named(learner, value, lost, monkeypatch):
    monkeypatch.setattr(KeepsADict, "value", value, raising=False)
    trial = synthetic.trial(method(learner))
    trial.step()
    with pytest.raises(UserError, match=f"without losing {lost}\\. "):
        save_learner(trial.method, trial.learner)
