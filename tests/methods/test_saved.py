"""A saved learner comes back whole, or not at all."""

from dataclasses import replace

import numpy as np
import pytest
import safetensors.numpy

from couq_dist import UserError
from couq_dist.methods.propagation import Propagation
from couq_dist.methods.saved import load_learner, save_learner
from tests import synthetic


@pytest.fixture(scope="module", params=["propagation", "couq"])
def content(request):
    trial = synthetic.trial(synthetic.cheap(request.param))
    trial.run()
    return save_learner(trial.method, trial.learner, {"note": "text", "rows": np.arange(3)})


def test_extras_come_back(content):
    np.testing.assert_equal(load_learner(content).extra, {"note": "text", "rows": np.arange(3)})


def test_any_missing_array_is_found(content):
    arrays = safetensors.numpy.load(content)
    for lacking in arrays:
        rest = {name: array for name, array in arrays.items() if name != lacking}
        with pytest.raises(UserError, match=r"^model\.bin is damaged"):
            load_learner(safetensors.numpy.save(rest), file="model.bin")


def test_zeros_anywhere_are_found(content):
    for start in np.random.default_rng(0).integers(len(content) - 64, size=100):
        damaged = content[:start] + bytes(64) + content[start + 64 :]
        if damaged != content:
            with pytest.raises(UserError, match=r"^model\.bin is damaged"):
                load_learner(damaged, file="model.bin")


def test_a_method_that_has_come_to_keep_more_is_refused():
    class Grown(Propagation):
        kept = ("more",)

    trial = synthetic.trial(synthetic.cheap("propagation"))
    trial.step()
    with pytest.raises(UserError, match="lacks `more`"):
        load_learner(trial.checkpoint(), method=replace(trial.method, learner=Grown))
