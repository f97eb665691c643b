"""`scan` on real embeddings: its verdicts beside two peers, the samples it flags, and its speed."""

import argparse
import time
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from functools import cache
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pyarrow.parquet as pq
from scipy.stats import binomtest

from benchmarks.shifts import SHIFTS, shifted
from benchmarks.synthetic import embeddings
from couq_dist import OpenWorldClassifier, Scan
from couq_dist.compute.linear import normalise

DATA = Path(__file__).parents[1] / "data"
LEVEL, BATCH = 0.05, 1000


class Table(NamedTuple):
    vectors: np.ndarray
    labels: np.ndarray
    columns: dict[str, np.ndarray]


@cache
def table(folder: Path, name: str) -> Table:
    read = pq.read_table(folder / f"{name}.vit_s16_dino.parquet")
    vectors = read["embedding"].combine_chunks().flatten().to_numpy().reshape(len(read), -1)
    columns = {c: np.array(read[c].to_pylist()) for c in read.column_names if c != "embedding"}
    return Table(vectors.astype(np.float32), columns["label"], columns)


class Deployment:
    """A model of all but some classes, and batches of the samples that it has not seen."""

    def __init__(
        self, data: Table, seed: int, unknown: int = 1, per_class: int = 300, **model: object
    ) -> None:
        self.data, self.rng = data, np.random.default_rng(seed)
        classes, order = np.unique(data.labels), self.rng.permutation(len(data.labels))
        # One unknown class goes round with the seed, so that ten seeds try each of EuroSAT's.
        new = classes[[seed % len(classes)]] if unknown == 1 else self.rng.permutation(classes)
        self.known = np.setdiff1d(classes, new[:unknown])
        self.train = np.concatenate(
            [order[data.labels[order] == name][:per_class] for name in self.known]
        )
        self.spare = np.setdiff1d(order, self.train)
        self.classifier = OpenWorldClassifier(random_state=seed, **model)
        self.classifier.fit(data.vectors[self.train], data.labels[self.train])

    def draw(self, size: int, new: float = 0, shares: np.ndarray | None = None) -> np.ndarray:
        """Rows, the new ones first. `shares` weigh the known classes."""
        labels, count = self.data.labels[self.spare], round(new * size)
        is_known = np.isin(labels, self.known)
        weights = is_known * 1.0
        if shares is not None:
            weights[is_known] = shares[np.searchsorted(self.known, labels[is_known])]
        old = self.rng.choice(self.spare, size - count, False, weights / weights.sum())
        return np.concatenate([self.rng.choice(self.spare[~is_known], count, False), old])

    def learn(self, size: int, new: float, budget: int) -> None:
        rows = self.draw(size, new)
        self.classifier.adapt(self.data.vectors[rows], self.data.labels[rows].__getitem__, budget)
        self.spare = np.setdiff1d(self.spare, rows)
        self.known = self.classifier.classes_

    def scan(self, rows: np.ndarray) -> Scan:
        return self.classifier.scan(self.data.vectors[rows])


def counting_p_value(classifier: OpenWorldClassifier, batch: np.ndarray) -> float:
    """Is more of the batch flagged by `is_novel` than the promised 5%?"""
    flagged = int(classifier.is_novel(batch).sum())
    return binomtest(flagged, len(batch), 0.05, alternative="greater").pvalue


def kernel_p_value(known: np.ndarray, batch: np.ndarray, rng: np.random.Generator) -> float:
    """Gretton et al.'s two-sample test: a Gaussian kernel of the median width, 199 permutations."""
    unit = normalise(np.concatenate([known, batch]))
    distances = 1 - unit @ unit.T
    kernel = np.exp(-distances / np.median(distances[::10, ::10]))
    signs = np.repeat([1 / len(known), -1 / len(batch)], [len(known), len(batch)])
    deals = np.stack([signs, *(rng.permutation(signs) for _ in range(199))]).astype(np.float32)
    discrepancies = ((deals @ kernel) * deals).sum(axis=1)
    return float(np.mean(discrepancies >= discrepancies[0]))


def verdicts(folder: Path, seeds: Sequence[int], batches: int) -> Iterator[str]:
    """Alerts on EuroSAT. The peers assume the training set's class proportions, and get them."""
    alerts = defaultdict(list)
    for seed in seeds:
        deployed = Deployment(table(folder, "eurosat"), seed)
        vectors, sizes = deployed.data.vectors, Counter(deployed.data.labels[deployed.spare])
        even = 1 / np.array([sizes[name] for name in deployed.known])
        for new in (0, 0.01, 0.02) * batches:
            rows = deployed.draw(BATCH, new, even)
            p_values = (
                deployed.scan(rows).p_value,
                counting_p_value(deployed.classifier, vectors[rows]),
                kernel_p_value(vectors[deployed.train], vectors[rows], deployed.rng),
            )
            alerts[new].append(np.less_equal(p_values, LEVEL))
    for new, found in alerts.items():
        ours, counting, kernel = np.mean(found, axis=0)
        yield (
            f"{new:.0%} new, {len(found)} batches: alerts {ours:.0%}; "
            f"counting is_novel {counting:.0%}; kernel two-sample test {kernel:.0%}"
        )


def samples(folder: Path, seeds: Sequence[int], batches: int) -> Iterator[str]:
    """With 30% of the classes unknown: the shares of new and of known samples that are flagged."""
    for name, unknown in (("eurosat", 3), ("cifar100", 6)):
        rates = defaultdict(list)
        for seed in seeds:
            deployed = Deployment(table(folder, name), seed, unknown)
            for size in (BATCH, 5 * BATCH):
                rows = deployed.draw(size, 0.3)
                alone = deployed.classifier.is_novel(deployed.data.vectors[rows])
                flags = np.stack([deployed.scan(rows).is_novel, alone])
                new, old = np.split(flags, [round(0.3 * size)], axis=1)
                rates[size].append([new.mean(axis=1), old.mean(axis=1)])
        for size, found in rates.items():
            caught, false = np.mean(found, axis=0)
            yield (
                f"{name}, batches of {size:,}: catches {caught[0]:.1%} at {false[0]:.1%} false "
                f"alarms; is_novel alone {caught[1]:.1%} at {false[1]:.1%}"
            )


def quiet(folder: Path, seeds: Sequence[int], batches: int) -> Iterator[str]:
    """False alerts and false alarms on EuroSAT batches with nothing new."""
    outcomes, data = defaultdict(list), table(folder, "eurosat")

    def scan(case: str, deployed: Deployment, size: int, shares: np.ndarray | None = None) -> None:
        rows = deployed.draw(size, 0, shares)
        found, counted = (
            deployed.scan(rows),
            counting_p_value(deployed.classifier, data.vectors[rows]),
        )
        outcomes[case].append(
            (found.verdict != "nothing_new", found.is_novel.mean(), counted <= LEVEL)
        )

    for seed in seeds:
        for per_class in (300, 100):
            deployed = Deployment(data, seed, per_class=per_class)
            rng, count, name = deployed.rng, len(deployed.known), f"{per_class} a class"
            for _ in range(batches):
                scan(f"{name}, uneven classes", deployed, BATCH, rng.dirichlet([0.5] * count))
                scan(f"{name}, a single class", deployed, BATCH, np.eye(count)[rng.integers(count)])
                scan(f"{name}, batches of 10", deployed, 10)
            scan(f"{name}, batches of 10,000", deployed, 10 * BATCH)
        deployed.learn(2 * BATCH, 0.2, 20)
        for _ in range(batches):
            scan("100 a class, after learning a class from 20 labels", deployed, BATCH)
    yield from _alert_lines(outcomes)


def _alert_lines(outcomes: dict[str, list[tuple[bool, float, bool]]]) -> Iterator[str]:
    for case, found in outcomes.items():
        alerts, alarms, counted = np.mean(found, axis=0)
        yield (
            f"{case}, {len(found)} batches: alerts {alerts:.0%} (counting is_novel {counted:.0%}), "
            f"false alarms {alarms:.1%}"
        )


def frames(folder: Path, seeds: Sequence[int], batches: int) -> Iterator[str]:
    """Traffic signs on video: a third of the tracks are the batch, with or without a new class."""
    vectors, labels, columns = table(folder, "signs")
    tracks, outcomes = columns["track"].astype(str), defaultdict(list)
    has_track = columns["split"] == "train"
    for seed in seeds:
        rng = np.random.default_rng(seed)
        in_batch = np.isin(tracks, rng.permutation(np.unique(tracks[has_track]))[::3])
        is_new = has_track & (labels == rng.choice(np.unique(labels)))
        train = has_track & ~in_batch & ~is_new
        cases = {"nothing new": in_batch & ~is_new, "a new sign": in_batch | is_new}
        for hint, groups in (("tracks named", tracks), ("no hint", np.full(len(tracks), None))):
            classifier = OpenWorldClassifier().fit(vectors[train], labels[train], groups[train])
            for case, rows in cases.items():
                found = classifier.scan(vectors[rows], groups[rows])
                alarms = found.is_novel[~is_new[rows]].mean()
                counted = counting_p_value(classifier, vectors[rows]) <= LEVEL
                outcomes[f"{hint}, {case}"].append(
                    (found.verdict != "nothing_new", alarms, counted)
                )
    yield from _alert_lines(outcomes)


def shifts(folder: Path, seeds: Sequence[int], batches: int) -> Iterator[str]:
    """The verdicts on known classes under another camera, and on batches that are largely new."""
    found = defaultdict(Counter)
    office, eurosat = table(folder, "office"), table(folder, "eurosat")
    moved = {name: shifted(folder / "eurosat-5k", name) for name in SHIFTS}
    unseen = ~np.isin(eurosat.columns["id"], moved["cast"].id)
    for seed in seeds:
        for domain in ("amazon", "webcam"):
            is_source = office.columns["domain"] == domain
            classifier = OpenWorldClassifier(random_state=seed)
            classifier.fit(office.vectors[is_source], office.labels[is_source])
            verdict = classifier.scan(office.vectors[~is_source]).verdict
            found[f"office, fitted on {domain}"][verdict] += 1
        deployed = Deployment(Table(eurosat.vectors[unseen], eurosat.labels[unseen], {}), seed)
        for name, (vectors, labels, _) in moved.items():
            batch = vectors[np.isin(labels, deployed.known)]
            found[f"eurosat, {name}"][deployed.classifier.scan(batch).verdict] += 1
        for new in (0.5, 1):
            found[f"eurosat, {new:.0%} new"][deployed.scan(deployed.draw(500, new)).verdict] += 1
    for case, counts in found.items():
        yield f"{case}: {', '.join(f'{verdict} {n}' for verdict, n in counts.most_common())}"


def speed(sizes: Sequence[int]) -> Iterator[str]:
    """Made-up embeddings of 20 classes, one of them new, against 300 a class."""
    for size in sizes:
        vectors, labels = embeddings(size + 6000, 384, 20)
        train = np.flatnonzero(labels)[:: len(labels) // 6000]
        classifier = OpenWorldClassifier().fit(vectors[train], labels[train])
        batch = np.delete(vectors, train, axis=0)[:size]
        del vectors
        wall, cpu = time.perf_counter(), time.process_time()
        verdict = classifier.scan(batch).verdict
        wall, cpu = time.perf_counter() - wall, time.process_time() - cpu
        yield f"{len(batch):,} × 384: {wall:.1f} s, {cpu:.1f} s of CPU time, {verdict}"


PARTS = {part.__name__: part for part in (verdicts, samples, quiet, frames, shifts)}


def main(arguments: Sequence[str] = ()) -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, default=DATA, help="the tables, and eurosat-5k")
    parser.add_argument("--only", nargs="+", choices=[*PARTS, "speed"], default=[*PARTS, "speed"])
    parser.add_argument("--seeds", type=int, nargs="+", default=range(20))
    parser.add_argument("--batches", type=int, default=5, help="of each kind, for each seed")
    parser.add_argument("--sizes", type=int, nargs="+", default=[1000, 100_000], help="for speed")
    options = parser.parse_args(arguments)
    for name in options.only:
        if name == "speed":
            lines = speed(options.sizes)
        else:
            lines = PARTS[name](options.data, options.seeds, options.batches)
        for line in lines:
            print(f"{name}: {line}", flush=True)
