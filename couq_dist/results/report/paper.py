"""The figures of Tables 1 to 5 of arXiv 2412.16409, and which of a run's cells they stand beside.

paper.csv has them in percent, under the names that configs/paper/ gives to methods and data sets.
"""

import csv
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cache
from importlib import resources
from typing import Any

BUDGET = 0.0125
INCREMENTS = {"imagenet21k_ood": 5, "eurosat": 2, "plants": 3, "cifar100": 3, "places": 5}
TABLES = {
    1: ("auroc", "Continual novelty detection"),
    2: ("auroc", "Ablations of COUQ"),
    3: ("accuracy", "Active labelling alone"),
    4: ("accuracy", "Active labelling with pseudo-labels"),
    5: ("accuracy", "Pseudo-labelling after random queries"),
}
BACKBONES = {
    "swav_resnet50": "ResNet-50",
    "vit_base_patch16_224.dino": "ViT-B",
    "vit_small_patch16_224.dino": "ViT-S",
}
_TIDY = {
    "old_per_new": 2,
    "long_tail": 1,
    "quiet_tasks": 0,
    "label_noise": 0,
    "drift": 0,
    "shared_drift": 0,
    "full_pools": False,
    "holdout_share": 0.35,
}


@dataclass(frozen=True)
class Published:
    value: float  # a fraction
    other_backbone: bool  # the paper has this method on ResNet-50 only


@cache
def _rows() -> dict[tuple[int, str, str], dict[str, str]]:
    lines = resources.files(__package__).joinpath("paper.csv").read_text("utf-8").splitlines()
    return {
        (int(row["table"]), row["method"], row["backbone"]): row for row in csv.DictReader(lines)
    }


def methods_of(table: int) -> list[str]:
    return list(dict.fromkeys(method for number, method, _ in _rows() if number == table))


def is_tidy(protocol: Mapping[str, Any]) -> bool:
    """Whether a stream is of the kind that the paper evaluates on."""
    is_open_world = protocol.get("protocol", {}).get("name", "open_world") == "open_world"
    return is_open_world and all(
        protocol.get(name, value) == value for name, value in _TIDY.items()
    )


def published(trial: Mapping[str, Any], metric: str, table: int | None = None) -> Published | None:
    """The paper's figure for a trial's place in the grid: from one table, or from any."""
    dataset, backbone = trial["dataset"], BACKBONES.get(trial["backbone"])
    if not backbone or trial["budget"] not in (None, BUDGET):
        return None
    if trial["increment"] != INCREMENTS.get(dataset):
        return None
    tables = [number for number, (its_metric, _) in TABLES.items() if its_metric == metric]
    for source in (backbone, "ResNet-50"):
        for number in tables:
            if table in (None, number) and (row := _rows().get((number, trial["method"], source))):
                return Published(float(row[dataset]) / 100, source != backbone)
    return None
