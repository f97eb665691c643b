import pytest

from couq_dist.engine.cluster.resources import TrialResources, choose_resources
from couq_dist.experiment.config import load_config

SMALL, LARGE = (27_000, 384), (1_000_000, 384)


def resources(device, shape, *overrides, trials=1, memory=64e9):
    dataset = {"name": "a", "path": "a", "initial_classes": 1, "increment": 1}
    config = load_config({"datasets": [dataset]}, overrides)
    head, worker = {"memory": 99e9}, {"CPU": 8, "memory": memory}
    return choose_resources(config, device, shape, trials, [head, worker, worker])


def test_only_a_large_trial_takes_cores_and_only_spare_ones():
    assert resources("cpu", SMALL) == TrialResources(threads=1, fit_actors=0)
    assert [resources("cpu", LARGE, trials=n).threads for n in (1, 4, 100)] == [8, 4, 1]
    assert len(resources("cpu", LARGE).bundles()) == 1, "its fit actors need no more"


def test_a_large_trial_reserves_memory_but_never_more_than_a_worker_has():
    assert resources("cpu", LARGE).bundles()[0]["memory"] > 4 * LARGE[0] * LARGE[1]
    assert resources("cpu", LARGE, memory=1e9).bundles()[0]["memory"] == 1e9


@pytest.mark.parametrize(
    ("shape", "share"), [(SMALL, 0.25), (LARGE, 0.5), ((1_000_000, 2048), 1.0)]
)
def test_a_larger_trial_takes_more_of_a_card(shape, share):
    assert resources("cuda", shape).bundles() == [{"CPU": 1, "GPU": share}]


@pytest.mark.parametrize("sharing", [3, 6, 7])
def test_the_trials_asked_for_fit_on_one_card(sharing):
    share = resources("cuda", SMALL, f"trials_per_gpu={sharing}").gpu
    assert sharing * share <= 1 < (sharing + 1) * share


def test_fit_actors_use_the_coordinators_cores_first():
    assert resources("cpu", SMALL, "fit_actors=3", "threads=2").bundles() == [
        {"CPU": 2},
        {"CPU": 1},
    ]
    assert resources("cuda", SMALL, "fit_actors=2").bundles() == [{"CPU": 1, "GPU": 0.25}] * 3
