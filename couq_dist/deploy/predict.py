"""`predict`: each sample's label, confidence and novelty."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
import pyarrow as pa

from couq_dist.compute.backend import Backend, DeviceChoice, resolve_device
from couq_dist.deploy.inputs import Given, blocks_for
from couq_dist.deploy.model import check_rate
from couq_dist.deploy.overlap import overlapped
from couq_dist.deploy.predictions import SCHEMA, Counts, as_rows, check_output, write_tables
from couq_dist.deploy.versions import ModelFolder
from couq_dist.io.location import Place
from couq_dist.io.parquet import Vectors

_MOST_THREADS, _MOST_BYTES_AT_ONCE = 8, 2**26


class Judge:
    """One version of a model at one threshold. It turns a block of samples into their rows."""

    def __init__(
        self,
        model: Place,
        version: int | None = None,
        false_alarm_rate: float | None = None,
        device: DeviceChoice = "auto",
    ) -> None:
        if false_alarm_rate is not None:
            check_rate(false_alarm_rate)
        folder = ModelFolder(model)
        self.version = folder.chosen(version)
        self.model = folder.load(Backend(resolve_device(device)), self.version)
        self.threshold = self.model.threshold(false_alarm_rate)

    def __call__(self, ids: Sequence[str], vectors: Vectors) -> pa.Table:
        judged = self.model.judge(vectors)
        novelty = pa.array(judged.novelty, from_pandas=True)  # empty for NaN, which JSON lacks
        columns = {"novelty": novelty, "is_novel": judged.novelty > self.threshold}
        if self.model.learner.classifies:
            codes, places = np.unique(judged.codes, return_inverse=True)
            names = pa.array(map(self.model.name_of, codes.tolist()), pa.string())
            columns |= {"label": names.take(places), "confidence": judged.confidence}
        return self._table(ids, columns)

    def unreadable(self, ids: Sequence[str]) -> pa.Table:
        return self._table(ids, {})

    def tables(self, source: Given) -> Iterator[pa.Table]:
        """The rows of a whole source, a block at a time."""

        def rows(block: tuple[list[str], Vectors | None]) -> pa.Table:
            ids, vectors = block
            return self.unreadable(ids) if vectors is None else self(ids, vectors)

        blocks = blocks_for(source, self.model)
        first = next(blocks)  # any images are embedded by now, with every thread
        yield rows(first)
        size = 1 if first[1] is None else first[1].nbytes
        threads = min(_MOST_THREADS, _MOST_BYTES_AT_ONCE // size)
        yield from overlapped(rows, blocks, threads if self.model.backend.device == "cpu" else 1)

    def _table(self, ids: Sequence[str], judged: dict[str, Any]) -> pa.Table:
        same = {"version": self.version, "threshold": self.threshold}
        known = {"id": ids, **judged, **{k: np.full(len(ids), value) for k, value in same.items()}}
        return pa.table(
            [known.get(c.name, pa.nulls(len(ids), c.type)) for c in SCHEMA], schema=SCHEMA
        )


def predict(
    source: Given,
    model: Place,
    *,
    version: int | None = None,
    false_alarm_rate: float | None = None,
    device: DeviceChoice = "auto",
) -> list[dict[str, Any]]:
    """A row for each sample: id, label, novelty, is_novel, confidence, version and threshold.

    An unreadable image has None for what was not judged, as has `label` if the method only detects.

    Parameters
    ----------
    source : images or embeddings, as `Input` takes them.
    model : the model's folder, or its URI.
    version : by default, the current one.
    false_alarm_rate : the share of known classes' samples that `is_novel` flags. By default the
        model's own, which is 0.05 unless the estimator set another.
    device : where to compute.

    Examples
    --------
    >>> couq_dist.predict("more", "model")[0]["label"]  # doctest: +SKIP
    'Forest'
    """
    judge = Judge(model, version, false_alarm_rate, device)
    return [row for table in judge.tables(source) for row in as_rows(table)]


def write_predictions(
    source: Given,
    model: Place,
    output: Place | None,
    *,
    version: int | None = None,
    false_alarm_rate: float | None = None,
    device: DeviceChoice = "auto",
) -> Counts:
    """Write the rows of `predict` a block at a time, in memory that does not grow with a table.

    Parameters
    ----------
    output : a .csv, .parquet or .jsonl file or URI. None writes CSV to standard output.
    source, model, version, false_alarm_rate, device : as for `predict`.

    Examples
    --------
    >>> couq_dist.write_predictions("year.parquet", "model", "rows.parquet")  # doctest: +SKIP
    Counts(samples=10000000, novel=512044)
    """
    check_output(output)
    return write_tables(Judge(model, version, false_alarm_rate, device).tables(source), output)
