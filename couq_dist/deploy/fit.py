"""`fit`: a model from labelled data."""

import logging
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from couq_dist.compute.backend import Backend, DeviceChoice, resolve_device
from couq_dist.deploy.inputs import Given, Input
from couq_dist.deploy.labelling.summary import members
from couq_dist.deploy.model import Model
from couq_dist.deploy.versions import ModelFolder, Version
from couq_dist.errors import UserError
from couq_dist.io.location import Place
from couq_dist.methods import resolve

log = logging.getLogger(__name__)


def fit(
    source: Given,
    model: Place,
    *,
    method: str = "propagation",
    settings: Mapping[str, Any] | None = None,
    seed: int = 0,
    device: DeviceChoice = "auto",
) -> Version:
    """Learn the classes of a labelled source, less its test split, as a new version of `model`."""
    chosen, backend = resolve(method, settings or {}), Backend(resolve_device(device))
    if seed < 0:
        raise UserError(f"The seed is {seed}. Give 0 or more.")
    folder = ModelFolder(model)
    folder.check_usable()
    everything, features, space = Input.of(source).read(backend.device)
    labelled = {row: label for row, label in enumerate(features.labels) if label is not None}
    if unlabelled := len(features.labels) - len(labelled):
        log.warning("%d samples have no label, and are left out.", unlabelled)
    held_out = np.flatnonzero(features.is_test).tolist() if features.is_test is not None else []
    test = {row: labelled.pop(row) for row in held_out if row in labelled}

    pool, labels = everything.take(list(labelled)), list(labelled.values())
    fitted = Model.fit(chosen, pool.vectors, labels, space, seed, backend)
    if test and fitted.learner.classifies:
        right = np.equal(fitted.predict(everything.vectors[list(test)]), list(test.values()))
        log.info("Accuracy on the %d held-out samples: %.1f%%", len(test), 100 * right.mean())
    examples = {name: pool.examples(rows) for name, rows in members(enumerate(labels)).items()}
    return folder.save(replace(fitted, examples=examples), f"fitted on {pool.name}")
