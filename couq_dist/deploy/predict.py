"""`predict`: each sample's label and novelty."""

from typing import Any

from couq_dist.compute.backend import Backend, DeviceChoice, resolve_device
from couq_dist.deploy.inputs import Given, read_for
from couq_dist.deploy.model import FALSE_ALARM_RATE, check_rate
from couq_dist.deploy.versions import ModelFolder
from couq_dist.io.location import Place


def predict(
    source: Given,
    model: Place,
    *,
    false_alarm_rate: float = FALSE_ALARM_RATE,
    device: DeviceChoice = "auto",
) -> list[dict[str, Any]]:
    """A row for each sample: `id`, `label`, `novelty` and `is_novel`.

    A value is None where the image is unreadable, as is `label` if the method only detects.
    """
    check_rate(false_alarm_rate)
    current = ModelFolder(model).load(Backend(resolve_device(device)))
    pool, unreadable = read_for(source, current)
    labels = current.predict(pool.vectors) if current.learner.classifies else [None] * len(pool.ids)
    novelty = current.novelty(pool.vectors)
    is_novel = novelty > current.threshold(false_alarm_rate)
    shortest = novelty.astype(str).astype(float)  # float32 has no more digits than these
    rows = list(zip(pool.ids, labels, shortest.tolist(), is_novel.tolist(), strict=True))
    rows += [(id, None, None, None) for id in unreadable]
    return [dict(zip(("id", "label", "novelty", "is_novel"), row, strict=True)) for row in rows]
