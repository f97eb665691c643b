"""From a head's outputs to probabilities, and from those to a batch's class shares."""

import numpy as np
from array_api_compat import array_namespace

from couq_dist.compute.backend import Array, Floats, Ints


def logits(outputs: Array, temperature: float, knee: float) -> Array:
    """Linear in outputs below the knee, and logarithmic above it.

    A perceptron's outputs are logits already, and a ridge head's are nearer to probabilities. With
    100 classes, a temperature alone leaves the latter with a calibration error of 8%.
    """
    return knee / temperature * array_namespace(outputs).asinh(outputs / knee)


def fit_logits(outputs: Floats, columns: Ints) -> tuple[float, float]:
    """The temperature and the knee of the least log loss, for labels in these `columns`.

    One typical sample also counts as its runner-up class, as in Laplace's rule of succession: a
    few samples that are all right do not make a model certain.
    """
    from scipy.optimize import minimize
    from scipy.special import logsumexp

    if len(outputs) == 0 or outputs.shape[1] < 2:
        return 1.0, 1.0
    ranked = np.sort(outputs, axis=1)
    margins = np.nan_to_num(ranked[:, -1] - ranked[:, -2], posinf=0)
    typical, scale = np.argsort(margins)[len(margins) // 2], float(margins.mean()) or 1.0
    if margins[typical] > 0:
        columns = np.append(columns, np.argsort(outputs[typical])[-2])
        outputs = np.vstack([outputs, outputs[typical]])
    scaled = outputs.astype(np.float64) / scale

    def loss(logarithms: Floats) -> float:
        scores = logits(scaled, *np.exp(logarithms))
        return float(np.mean(logsumexp(scores, axis=1) - scores[np.arange(len(scores)), columns]))

    best = minimize(loss, [-2.0, -1.0], bounds=[(-7, 3), (-3, 3)], tol=1e-5).x
    return scale * float(np.exp(best[0])), scale * float(np.exp(best[1]))


def class_shares(probabilities: Floats, steps: int = 50) -> Floats:
    """Each class's share of a batch, by Saerens, Latinne and Decaestecker's EM (2002).

    Heads weigh all classes alike, so counting their predictions would inflate a rare class.
    """
    shares = probabilities.mean(axis=0)
    for _ in range(steps):
        shares = shares * (probabilities.T @ (1 / (probabilities @ shares))) / len(probabilities)
    return shares
