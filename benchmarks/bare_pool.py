"""A sweep's trials in a plain process pool, one thread each and with no Ray.

It is the peer against which the engine's overhead is measured, and it writes ordinary results:

    python -m benchmarks.bare_pool CONFIG [--set KEY=VALUE] [--output DIR] [--processes N]
"""

import argparse
import multiprocessing
import os
import sys
import time
from concurrent.futures import ProcessPoolExecutor, as_completed

from couq_dist.compute.backend import resolve_device
from couq_dist.engine.in_process import run_here
from couq_dist.engine.trial_run import Inputs, begin_run, end_run, limit_threads
from couq_dist.engine.watching import Watcher
from couq_dist.errors import UserError
from couq_dist.experiment.config import load_config
from couq_dist.experiment.plan import make_plan
from couq_dist.results.store import ResultStore
from couq_dist.results.text import leaderboard_text

_shared = {}  # forked workers inherit the plan and the features


def _run(index):
    trial = _shared["trials"][index]
    try:
        run_here(_shared["plan"], trial, _shared[trial.features], Watcher())
    except Exception as error:
        return f"{trial}: {error!r}"
    return f"{trial}: done"


def run_pool(config, processes):
    limit_threads(1)
    fork = multiprocessing.get_context("fork")
    # A process that has touched CUDA cannot fork, so a child looks for the card.
    with ProcessPoolExecutor(1, fork) as scout:
        device = scout.submit(resolve_device, config.device).result()
    plan = make_plan(config, device, done=ResultStore(config.output).finished())
    if any(features.missing for features in plan.pending_features):
        raise UserError("The bare pool takes embeddings. Make them with `couq extract`.")
    store = begin_run(plan)
    print(plan.outline(), file=sys.stderr)
    _shared.update({features.key: Inputs.load(features) for features in plan.pending_features})
    _shared.update(plan=plan, trials=plan.pending)
    with ProcessPoolExecutor(processes, fork) as pool:
        runs = [pool.submit(_run, index) for index in range(len(plan.pending))]
        for count, run in enumerate(as_completed(runs), 1):
            print(f"{count}/{len(runs)} {run.result()}", file=sys.stderr)
    end_run(plan)
    return store.rows()


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("config")
    parser.add_argument("--set", action="append", default=[], metavar="KEY=VALUE")
    parser.add_argument("--output", metavar="DIR")
    parser.add_argument("--processes", type=int, default=len(os.sched_getaffinity(0)), metavar="N")
    arguments = parser.parse_args()
    began = time.perf_counter()
    try:
        config = load_config(arguments.config, arguments.set, arguments.output)
        rows = run_pool(config, arguments.processes)
    except UserError as error:
        parser.exit(2, f"{error}\n")
    print(leaderboard_text(rows), end="")
    print(f"{time.perf_counter() - began:.1f} s", file=sys.stderr)
    sys.exit(any(row["status"] != "done" for row in rows))


if __name__ == "__main__":
    main()
