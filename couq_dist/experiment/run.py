"""One trial in the caller's own process."""

from collections.abc import Mapping
from typing import Any

from couq_dist.compute.backend import Backend, DeviceChoice, resolve_device
from couq_dist.data.features import Features, group_codes
from couq_dist.data.loading import load_features
from couq_dist.data.source import Source
from couq_dist.errors import UserError
from couq_dist.experiment.config import checked_budget
from couq_dist.experiment.measures import MEASURES, Measure
from couq_dist.experiment.protocols import BaseProtocol
from couq_dist.experiment.stream import Stream
from couq_dist.experiment.trial import Trial
from couq_dist.io.location import Place
from couq_dist.methods import resolve
from couq_dist.methods.learner import Learner


def run_trial(
    data: Features | Source | Place,
    protocol: BaseProtocol,
    method: str | type[Learner] = "propagation",
    *,
    budget: float = 0.0125,
    seed: int = 0,
    settings: Mapping[str, Any] | None = None,
    measures: Mapping[str, Measure] | None = None,
    device: DeviceChoice = "auto",
) -> Trial:
    """Run one trial as a sweep would, but with no Ray and no files: errors and breakpoints work.

    Parameters
    ----------
    data
        Labelled images or embeddings, or what `load_features` made of them.
    protocol
        How they are split into tasks.
    method
        A name as in a config, or a subclass of `Learner`, which may come from a notebook.
    budget
        Labels a task: a share of the pool or, above 1, a count.
    settings
        The method's.
    measures
        Your own, by the name of their column. The built-in ones always run.

    Returns
    -------
    The finished trial, with its `summary`, its `tasks` and `iterations`, and its `learner`.

    Example
    -------
    >>> trial = run_trial("eurosat.parquet", Protocol(initial_classes=2, increment=2), "couq")
    >>> trial.summary.accuracy, [task.auroc for task in trial.tasks]
    """
    try:
        budget = checked_budget(budget)
    except ValueError as error:
        raise UserError(f"budget: {error}.") from None
    resolved = resolve(method, settings)
    features = data if isinstance(data, Features) else load_features(data, device=device)
    labels, names = features.samples.encode()
    groups = group_codes(features.samples)
    stream = Stream(labels, protocol, seed, features.is_test, names, features.ids, groups)
    if resolved.uses_budget:
        stream.check_budget(budget, features.samples.origin)
    backend, all_measures = Backend(resolve_device(device)), {**MEASURES, **(measures or {})}
    trial = Trial(features.vectors, stream, resolved, budget, backend, measures=all_measures)
    trial.run()
    return trial
