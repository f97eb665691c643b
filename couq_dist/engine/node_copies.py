"""A feature matrix as a file on each node that needs it, which all trials there map into memory.

A trial thus reads only the rows that it indexes, the matrix may be larger than the node's memory,
and the driver reads none of it.
"""

import json
import shutil
from collections.abc import Callable, Iterable
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

import numpy as np
import pyarrow as pa
import ray
import xxhash
from filelock import FileLock
from pyarrow import feather
from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy

from couq_dist.data.features import FeatureSet, group_codes
from couq_dist.data.samples import PackedIds
from couq_dist.engine.trial_run import Inputs
from couq_dist.errors import UserError
from couq_dist.io.keys import content_key

_SECONDS_TO_CLEAR = 10


@dataclass(frozen=True)
class SharedFeatures:
    """What a worker needs to open its node's copy, or to make it."""

    name: str  # of the copy's folder
    source: "ray.ObjectRef[FeatureSet]"
    shape: tuple[int, int]
    checksum: str

    def open(self) -> Inputs:
        folder, about = _copy(self.name, self.source)
        if about["checksum"] != self.checksum:
            shutil.rmtree(folder, ignore_errors=True)
            raise UserError(
                f"{about['origin']} changed during the sweep, or differs between nodes. "
                "Run again once it is settled."
            )
        vectors = np.memmap(folder / "vectors", np.float32, "r", shape=self.shape)
        columns = {file.stem: np.asarray(np.load(file, "r")) for file in folder.glob("*.npy")}
        ids = PackedIds(feather.read_table(folder / "ids.arrow", memory_map=True)[0])
        labels, is_test, groups = columns["labels"], columns.get("is_test"), columns.get("groups")
        return Inputs(np.asarray(vectors), labels, is_test, about["names"], ids, groups)


class NodeCopies:
    """The copies that one sweep has made. They are removed when its `with` block ends."""

    def __init__(self, output: str) -> None:
        self._sweep = content_key(output)  # no other sweep writes there at the same time
        self._shared: dict[str, SharedFeatures] = {}

    def share(
        self, feature_sets: Iterable[FeatureSet], meanwhile: Callable[[], object] = lambda: None
    ) -> dict[str, SharedFeatures]:
        """By key. A worker makes the first copy of each now, and so finds any fault in the data."""
        started = {}
        for features in feature_sets:
            if features.key not in self._shared:
                features.blocks()  # reads none, and names the images that are left out
                name, source = f"{self._sweep}/{features.key}", ray.put(features)
                started[features.key] = name, source, _first_copy.remote(name, [source])
        meanwhile()
        for key, (name, source, copied) in started.items():
            try:
                about = ray.get(copied)
            except UserError as error:
                raise UserError(str(getattr(error, "cause", error))) from None
            self._shared[key] = SharedFeatures(name, source, about["shape"], about["checksum"])
        return dict(self._shared)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        nodes = [n for n in ray.nodes() if n["Alive"] and n["Resources"].get("CPU")]
        places = [NodeAffinitySchedulingStrategy(node["NodeID"], soft=False) for node in nodes]
        removals = [_remove.options(scheduling_strategy=at).remote(self._sweep) for at in places]
        ray.wait(removals, num_returns=len(removals), timeout=_SECONDS_TO_CLEAR)


def folder_on_this_node() -> Path:
    return Path(ray.get_runtime_context().get_temp_dir(), "couq-features")


@ray.remote(num_cpus=0)
def _remove(name: str) -> None:
    shutil.rmtree(folder_on_this_node() / name, ignore_errors=True)


@ray.remote(num_cpus=1)
def _first_copy(name: str, source: list["ray.ObjectRef[FeatureSet]"]) -> dict[str, Any]:
    return _copy(name, *source)[1]


def _copy(name: str, source: "ray.ObjectRef[FeatureSet]") -> tuple[Path, dict[str, Any]]:
    """The node's copy and its description, which is written last and so marks it as whole."""
    folder = folder_on_this_node() / name
    folder.mkdir(parents=True, exist_ok=True)
    with FileLock(folder / "lock"):
        with suppress(FileNotFoundError, json.JSONDecodeError):
            return folder, json.loads((folder / "about.json").read_bytes())
        features = ray.get(source)
        try:
            about = _write(features, folder)
        except OSError as error:
            raise UserError(
                f"the worker at {ray.util.get_node_ip_address()} cannot copy "
                f"{features.samples.origin} to {folder}: {error}. Every node must see the data, "
                "and have room for it there. RAY_TMPDIR chooses another disk."
            ) from None
        (folder / "about.json").write_text(json.dumps(about))
        return folder, about


def _write(features: FeatureSet, folder: Path) -> dict[str, Any]:
    samples, blocks, _ = features.blocks()
    checksum, width = xxhash.xxh3_128(), 0
    with (folder / "vectors").open("wb") as file:
        for block in blocks:
            values, width = np.ascontiguousarray(block, np.float32).data, block.shape[1]
            checksum.update(values)
            file.write(values)
    labels, names = samples.encode()
    columns = {"labels": labels, "is_test": samples.is_test, "groups": group_codes(samples)}
    for name, column in columns.items():
        if column is not None:
            np.save(folder / f"{name}.npy", column)
    ids = pa.table({"id": pa.array(iter(samples.ids), pa.large_string(), size=len(samples))})
    feather.write_feather(ids, folder / "ids.arrow", compression="uncompressed")
    return {
        "origin": samples.origin,
        "shape": (len(samples), width),
        "names": list(names),
        "checksum": checksum.hexdigest(),
    }
