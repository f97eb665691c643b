"""A whole trial of each method on one thread, beside the pipeline that a user would assemble."""

import argparse
import time
import warnings
from collections.abc import Sequence

import torch
from threadpoolctl import threadpool_limits

from benchmarks.propagation import PEER
from benchmarks.synthetic import embeddings
from benchmarks.timing import report
from couq_dist import Source, load_features
from couq_dist.experiment.stream import Protocol, Stream
from couq_dist.experiment.trial import Trial
from couq_dist.methods import METHODS, resolve


def main(arguments: Sequence[str] = ()) -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--table", help="embeddings; by default made-up ones of EuroSAT's shape")
    parser.add_argument("--methods", nargs="+", default=list(METHODS))
    parser.add_argument("--seeds", type=int, default=1)
    options = parser.parse_args(arguments)
    if options.table:
        loaded = load_features(Source.of(options.table))
        features, labels = loaded.vectors, loaded.samples.encode()[0]
    else:
        features, labels = embeddings(27_000, 384, 10)
    protocol = Protocol(initial_classes=2, increment=2)

    def core_seconds(name: str, seeds: int) -> float:
        began = time.process_time()
        for seed in range(seeds):
            Trial(features, Stream(labels, protocol, seed), resolve(name), 0.0125).run()
        return (time.process_time() - began) / seeds

    warnings.simplefilter("ignore")  # the peer's, on convergence
    for name in (PEER, "propagation"):
        core_seconds(name, 1)  # imports, so that the limit below reaches their libraries
    torch.set_num_threads(1)
    with threadpool_limits(1):
        peer = core_seconds(PEER, options.seeds)
        for name in options.methods:
            seconds = core_seconds(name, options.seeds)
            report(f"a trial of {name}", seconds, peer if name == "propagation" else None)
