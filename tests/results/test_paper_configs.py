from pathlib import Path

import numpy as np
import pytest

from couq_dist.experiment.config import load_config
from couq_dist.experiment.plan import check_methods
from couq_dist.experiment.stream import Stream
from couq_dist.results.report import paper

FILES = sorted((Path(__file__).parents[2] / "configs" / "paper").glob("*.yaml"))
CONFIGS = {file.stem: load_config(file) for file in FILES}
# Images in each class, and how many of them the data set's own test split holds.
CLASS_SIZES = {
    "eurosat": ([3000] * 5 + [2500] * 4 + [2000], 0),
    "cifar100": ([3000] * 20, 500),
}


@pytest.mark.parametrize("number", paper.TABLES)
def test_a_tables_config_is_the_papers_grid(number):
    config = CONFIGS[f"table{number}"]
    assert [method.label for method in config.methods] == paper.methods_of(number)
    assert {dataset.name: dataset.increment for dataset in config.datasets} == paper.INCREMENTS
    backbones = list(paper.BACKBONES)[: 3 if number in (1, 4) else 1]
    assert [backbone.title for backbone in config.backbones] == backbones
    assert config.budgets == (paper.BUDGET,)


def test_one_label_is_one_method_everywhere_and_the_embeddings_config_has_them_all():
    def identities(config):
        return {v.label: v.method.identity() for v in check_methods(config)["eurosat"]}

    everything = identities(CONFIGS["embeddings"])
    assert len({str(identity) for identity in everything.values()}) == len(everything)
    for config in CONFIGS.values():
        assert identities(config).items() <= everything.items()


@pytest.mark.parametrize("name", CONFIGS)
def test_streams_fit_the_real_class_sizes_and_every_budget_buys_labels(name):
    config = CONFIGS[name]
    for dataset in (dataset for dataset in config.datasets if dataset.name in CLASS_SIZES):
        sizes, tested = CLASS_SIZES[dataset.name]
        labels = np.repeat(np.arange(len(sizes)), sizes)
        is_test = np.concatenate([np.arange(size) < tested for size in sizes]) if tested else None
        for increment in config.increments or [dataset.increment]:
            for seed in config.seeds:
                stream = Stream(labels, dataset.build_protocol(increment), seed, is_test)
                assert min(stream.labels_allowed(min(config.budgets))) >= 1
                if stream.protocol.new_per_class:
                    assert len(stream.tasks[1].rows) == 3 * dataset.new_per_class * increment
