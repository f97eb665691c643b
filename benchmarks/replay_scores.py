"""The AUROC of the `er` methods under their uncertainty, and under their new-less-old output.

python -m benchmarks.replay_scores CONFIG [KEY=VALUE ...]
"""

import sys
from collections import defaultdict

import numpy as np

from couq_dist import plan_sweep
from couq_dist.experiment.records import TaskRecord
from couq_dist.experiment.scoring import auroc
from couq_dist.experiment.stream import Stream
from couq_dist.experiment.trial import Trial
from couq_dist.methods.parts.scores import lead


def both_aurocs(features, planned):
    stream = Stream(features.samples.encode()[0], planned.protocol, planned.seed, features.is_test)
    trial, leads = Trial(features.vectors, stream, planned.resolved_method, planned.budget), []
    trial.step()
    while not trial.finished:
        old = trial.learner.head.classes
        while not isinstance(record := trial.step(), TaskRecord):
            pass
        rows, head = stream.test_rows(record.task), trial.learner.head
        scores = lead(head.outputs(features.vectors[rows]), ~np.isin(head.classes, old))
        is_new = np.isin(stream.labels[rows], stream.tasks[record.task].new_classes)
        leads.append(auroc(scores, is_new))
    return trial.summary.auroc, np.mean(leads)


if __name__ == "__main__":
    plan, figures = plan_sweep(sys.argv[1], overrides=sys.argv[2:]), defaultdict(list)
    loaded = {key: features.load() for key, features in plan.feature_sets.items()}
    for planned in plan.trials:
        figures[planned.dataset, planned.method].append(
            both_aurocs(loaded[planned.features], planned)
        )
    for (dataset, method), pairs in figures.items():
        uncertainty, new_less_old = 100 * np.mean(pairs, axis=0)
        print(f"{dataset} {method}: {uncertainty:.1f} by uncertainty, {new_less_old:.1f} by output")
