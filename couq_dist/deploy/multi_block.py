"""Whether features of several blocks pay on a model's own data."""

import logging

import numpy as np

from couq_dist.deploy.calibration import Calibration, calibrate
from couq_dist.deploy.model import Model
from couq_dist.methods.parts.labels import SKIP

log = logging.getLogger(__name__)


def report_multi_block(model: Model) -> None:
    """Compare on the same folds. The plain embedding is the first quarter of the wide one."""
    backbone, reference = model.space.backbone, model.reference
    is_judged = model.calibration.predicted != SKIP
    if not (backbone and backbone.multi_block and is_judged.any()):
        return

    def errors(calibration: Calibration) -> float:
        return float(np.mean((calibration.predicted != reference.codes)[is_judged]))

    plain = reference._replace(vectors=np.hsplit(reference.vectors, 4)[0].copy())
    wide, narrow = errors(model.calibration), errors(calibrate(model.method, model.learner, plain))
    advice = "" if wide < narrow else " Leave it out, for a smaller and quicker model."
    log.info(f"Held-out errors: {wide:.1%} with --multi-block, and {narrow:.1%} without.{advice}")
