"""A threshold for a promised share of false alarms."""

import logging

import numpy as np

from couq_dist.compute.backend import Floats

logger = logging.getLogger(__name__)


def threshold(known: Floats, false_alarm_rate: float) -> float:
    """The score that this share of further samples like the `known` ones will exceed."""
    if len(known) + 1 < 1 / false_alarm_rate:
        logger.warning(
            f"Only {len(known)} samples calibrate the novelty, too few for a false-alarm rate "
            f"of {false_alarm_rate:g}. Fit on more labelled samples."
        )
    if len(known) == 0:
        return np.inf
    return float(np.quantile(known, 1 - false_alarm_rate, method="weibull"))
