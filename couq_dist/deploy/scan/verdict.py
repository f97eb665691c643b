"""From a model and a batch's features to a verdict."""

from collections import Counter
from math import ceil

import numpy as np
from scipy.stats import false_discovery_control

from couq_dist.compute.backend import Flags, Floats, Ints, to_host
from couq_dist.compute.linear import normalise
from couq_dist.deploy.model import Model, check_rate
from couq_dist.deploy.reference import GroupNames
from couq_dist.deploy.scan.clusters import find_cluster
from couq_dist.deploy.scan.comparison import Comparison, Judged
from couq_dist.deploy.scan.grouping import group_rows
from couq_dist.deploy.scan.known import Known, predicted
from couq_dist.deploy.scan.result import Group, Scan, Verdict
from couq_dist.deploy.scan.scenes import SceneRule, numbered, one_of_each
from couq_dist.io.parquet import Vectors
from couq_dist.methods.parts.shift import find_shift

LEVEL = 0.05  # of false alerts
_PART = 12_500  # the reference's size bounds the evidence, so a larger graph would add little
_FALSE_DISCOVERIES = 0.2  # the share of known samples among those that are grouped
_LEAST_SPREAD = 0.3  # shifted classes have 0.4 to 1, and new classes alone up to 0.2
_LEAST_BUDGET, _LABELS_A_GROUP = 20, 10


class _Part:
    """Some rows of a batch beside the known samples, with one frame standing for each scene."""

    def __init__(
        self, known: Known, judged: Judged, scenes: Ints, rng: np.random.Generator
    ) -> None:
        frames, self._scenes = one_of_each(scenes, rng)
        self.batch = judged.rows(frames)
        self.comparison = Comparison(known.samples, known.labels, self.batch, rng)
        # A scene's other frames take its surroundings, and keep their own novelty.
        self._offsets = (judged.novelty - self.batch.novelty[self._scenes]) / self.comparison.scale

    def novelty(self, false_alarm_rate: float) -> Floats:
        scores = self.comparison.scores[self.comparison.in_batch]
        return scores[self._scenes] + self._offsets - self.comparison.threshold(false_alarm_rate)

    def discoveries(self) -> Flags:
        """By the rule of Benjamini and Hochberg."""
        rates = false_discovery_control(self.comparison.p_values().clip(0, 1))
        return np.asarray(rates <= _FALSE_DISCOVERIES)[self._scenes]

    def among(self, comparison_rows: Ints) -> Flags:
        return np.isin(np.flatnonzero(self.comparison.in_batch)[self._scenes], comparison_rows)


def scan_batch(
    model: Model,
    vectors: Vectors,
    *,
    false_alarm_rate: float | None = None,
    groups: GroupNames = None,
) -> Scan:
    """Judge the rows of `vectors` together. `groups` names each row's scene or video."""
    if false_alarm_rate is None:
        false_alarm_rate = model.false_alarm_rate
    check_rate(false_alarm_rate)
    count, rng = len(vectors), np.random.default_rng(0)
    named = numbered(groups, count)
    # Each part is a random sample of the batch, and the last one is tested.
    parts = np.array_split(rng.permutation(count), ceil(count / _PART))
    sample = vectors[parts[-1]]
    rule = SceneRule.suiting(model.reference, sample, predicted(model, sample), named[parts[-1]])
    known = Known.of(model, rule, rng)
    novelty, codes = np.empty(count, np.float32), np.empty(count, np.int64)
    is_suspect = np.empty(count, bool)
    for rows in parts:
        batch = vectors[rows]
        codes[rows] = predicted(model, batch)
        judged = Judged(normalise(model.backend.put(batch)), codes[rows], model.novelty(batch))
        part = _Part(known, judged, rule.scenes(batch, codes[rows], named[rows]), rng)
        novelty[rows], is_suspect[rows] = part.novelty(false_alarm_rate), part.discoveries()

    finding = find_cluster(part.comparison, rng, rule.is_video and not rule.uses_names)
    verdict: Verdict = "new_class" if finding.p_value <= LEVEL else "nothing_new"
    # One new class alone passes for a shift, since all that it resembles seems to have moved.
    has_moved = find_shift(known.samples.unit, known.labels, part.batch.unit).found
    if has_moved and known.spread(part.batch.unit) > _LEAST_SPREAD:
        verdict = "shift"
    found, budget = [], 0
    if verdict != "nothing_new":
        is_suspect[rows] |= part.among(finding.rows)
        found = _groups(model, vectors, np.flatnonzero(is_suspect), codes, part.comparison, rng)
        wanted = {"new_class": _LABELS_A_GROUP * len(found), "shift": 2 * len(model.classes)}
        budget = min(max(wanted[verdict], _LEAST_BUDGET), count)
    ids = list(range(count))
    return Scan(verdict, finding.p_value, found, budget, false_alarm_rate, ids, novelty)


def _groups(
    model: Model,
    vectors: Vectors,
    rows: Ints,
    codes: Ints,
    comparison: Comparison,
    rng: np.random.Generator,
) -> list[Group]:
    points = comparison.space.embed(normalise(model.backend.put(vectors[rows])))
    groups = []
    for members in group_rows(points, comparison.class_closeness, rng):
        typicality = to_host(points[members] @ points[members].mean(axis=0))
        ids = rows[members[np.argsort(-typicality)]]
        ((code, _),) = Counter(codes[ids].tolist()).most_common(1)
        groups.append(Group(ids.tolist(), model.name_of(code)))
    return groups
