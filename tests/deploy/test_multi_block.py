import logging
import re

import numpy as np
import pytest

import couq_dist
from couq_dist import Backbone, Input


@pytest.mark.parametrize("telling_quarter", [0, 2])
def test_fit_says_whether_the_further_blocks_pay(tmp_path, blobs, caplog, telling_quarter):
    telling, labels = blobs(["a", "b", "c"], 30, seed=0)
    quarters = np.random.default_rng(0).normal(scale=0.3, size=(4, *telling.shape))
    quarters[telling_quarter] = telling
    np.savez(table := tmp_path / "wide.npz", embedding=np.hstack(quarters), label=labels)
    with caplog.at_level(logging.INFO, "couq_dist.deploy"):
        couq_dist.fit(Input(table, Backbone(name="test_vit", multi_block=True)), tmp_path / "model")
    [(wide, plain)] = re.findall(r"([\d.]+)% with --multi-block, and ([\d.]+)%", caplog.text)
    assert float(wide) == 0
    assert (float(plain) > 40) == ("Leave it out" not in caplog.text) == bool(telling_quarter)
