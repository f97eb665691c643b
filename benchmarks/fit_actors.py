"""Where fit actors start to pay: the same two cores, as two threads and as two actors."""

import time

import numpy as np
import ray
from ray.util.scheduling_strategies import PlacementGroupSchedulingStrategy

from benchmarks.timing import best_of, report
from couq_dist.compute.backend import Backend
from couq_dist.compute.fitter import Fitter
from couq_dist.engine.cluster.resources import TrialResources
from couq_dist.engine.cluster.startup import ray_session
from couq_dist.engine.fit_actors import ActorFitter
from couq_dist.engine.trial_run import limit_threads

LAYOUT = TrialResources(threads=2, fit_actors=2)
CLASSES = 10
SHAPES = [
    *((samples, 384) for samples in (30, 150, 1000, 5000)),
    *((samples, 768) for samples in (150, 1000, 5000)),
    *((samples, 2048) for samples in (150, 1000, 3000)),
]


@ray.remote(num_cpus=LAYOUT.threads)
def _measure():
    limit_threads(LAYOUT.threads)
    rng, rows = np.random.default_rng(0), []

    began = time.perf_counter()
    fitters = ActorFitter("benchmark", LAYOUT, Backend(), "native"), Fitter()
    fitters[0].subspaces([rng.standard_normal((9, 9), np.float32)] * 2, 0.4)
    rows.append(("fit actors: start, once for each coordinator", time.perf_counter() - began))

    def compare(name, method, *arguments, repeats=3):
        calls = (lambda fit=fit: getattr(fit, method)(*arguments) for fit in fitters)
        rows.append((f"fit actors: {name}", *(best_of(call, repeats) for call in calls)))

    for samples, width in SHAPES:
        decay = np.arange(1, width + 1, dtype=np.float32) ** -0.5  # as embeddings' spectra fall
        groups = [decay * rng.standard_normal((samples, width), np.float32) for _ in range(CLASSES)]
        name = f"PCA of {CLASSES} classes of {samples:,} × {width:,}"
        compare(name, "subspaces", groups, 0.4, repeats=1 if samples * width > 4e6 else 3)
    for samples in (300, 3000):
        features = rng.standard_normal((samples, 384), np.float32)
        compare(f"K-means, K = 2 to 12, {samples:,} × 384", "kmeans", features, range(2, 13), 0)
    return rows


def main():
    with ray_session(cpus=LAYOUT.threads):
        placed = PlacementGroupSchedulingStrategy(ray.util.placement_group(LAYOUT.bundles()))
        for row in ray.get(_measure.options(scheduling_strategy=placed).remote()):
            report(*row)


if __name__ == "__main__":
    main()
