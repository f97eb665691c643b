"""`predict` with a cluster to embed the images, which is nearly all of the work."""

from dataclasses import replace

from couq_dist.compute.backend import DeviceChoice
from couq_dist.data.digests import deferred_hashing
from couq_dist.data.loading import open_stream
from couq_dist.deploy.inputs import Given, Input
from couq_dist.deploy.predict import Judge
from couq_dist.deploy.predictions import Counts, check_output, write_tables
from couq_dist.engine.cluster.startup import ray_session
from couq_dist.engine.extraction import embed_on_ray
from couq_dist.engine.hashing import hashing_on_workers
from couq_dist.io.location import Place
from couq_dist.io.progress import ProgressBars


def predict_on_cluster(
    source: Given,
    model: Place,
    output: Place | None,
    *,
    address: str | None = None,
    version: int | None = None,
    false_alarm_rate: float | None = None,
    device: DeviceChoice = "auto",
) -> Counts:
    """Write the rows of `predict`, with the images read and embedded by a cluster's workers.

    This process judges the embeddings a block at a time, so it alone needs the model and the
    output. A table of embeddings leaves the workers nothing to do.

    Parameters
    ----------
    source, model, output, version, false_alarm_rate : as for `write_predictions`.
    address : the cluster, as HOST:PORT or "auto". By default, the Ray that is connected.
    device : where the workers embed.

    Examples
    --------
    >>> predict_on_cluster("s3://lab/day", "model", "day.csv", address="auto")  # doctest: +SKIP
    Counts(samples=1200000, novel=61044)
    """
    from couq_dist.engine.cluster.placement import declared_device

    check_output(output)
    judge, given = Judge(model, version, false_alarm_rate, "cpu"), Input.of(source)
    unlabelled, space = given.described.unlabelled(), judge.model.space
    with ray_session(address):
        chosen = declared_device(device)
        with deferred_hashing(), hashing_on_workers(ProgressBars().say):
            stream = open_stream(unlabelled, given.backbone_for(space), device=chosen)
        given.space(stream.recipe, stream.holds_images, space)  # refuses another backbone
        if stream.features:
            embed_on_ray(stream.features, chosen, given.progress, ProgressBars().say)
    return write_tables(judge.tables(replace(given, source=given.described, device=chosen)), output)
