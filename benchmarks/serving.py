"""`Predictor` and the ONNX file on one image at a time, against the bare timm model."""

import argparse
import json
import os
import tempfile
import time
from collections.abc import Callable, Sequence
from pathlib import Path

import numpy as np
import timm
import torch
from PIL import Image

import couq_dist
from benchmarks.photographs import write_jpegs
from benchmarks.timing import report
from couq_dist.data.backbone import DEFAULT_BACKBONE


def medians(calls: dict[str, Callable[[int], object]], count: int) -> dict[str, float]:
    """Taking turns, so that a busy machine slows them alike."""
    seconds: dict[str, list[float]] = {name: [] for name in calls}
    for number in range(count):
        for name, call in calls.items():
            began = time.perf_counter()
            call(number)
            seconds[name].append(time.perf_counter() - began)
    return {name: float(np.median(times)) for name, times in seconds.items()}


@torch.inference_mode()
def compare(model: Path, paths: list[Path], method: str) -> None:
    os.environ["ORT_DISABLE_TELEMETRY"] = "1"
    import onnxruntime

    bare = timm.create_model(DEFAULT_BACKBONE.name, pretrained=True, num_classes=0).eval()
    config = timm.data.resolve_model_data_config(bare)
    normalised = timm.data.create_transform(**config)
    cropped = timm.data.create_transform(**config, use_prefetcher=True)
    inputs = [normalised(Image.open(path))[None] for path in paths]
    crops = [cropped(Image.open(path)).permute(1, 2, 0)[None].numpy() for path in paths]
    contents = [path.read_bytes() for path in paths]

    predictor = couq_dist.Predictor(model, device="cpu")
    couq_dist.export(model, file := model.with_suffix(".onnx"))
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = torch.get_num_threads()
    options.add_session_config_entry("session.intra_op.allow_spinning", "0")
    session = onnxruntime.InferenceSession(file, options)
    classes = json.loads(session.get_modelmeta().custom_metadata_map["classes"])

    rows, outputs = [], []
    calls: dict[str, Callable[[int], object]] = {
        "timm": lambda n: bare(inputs[n]),
        "Predictor": lambda n: rows.extend(predictor.predict(contents[n])),
        "ONNX": lambda n: outputs.append(session.run(["label", "novelty"], {"images": crops[n]})),
    }
    seconds = medians(calls, len(paths))
    labels, novelty = map(np.concatenate, zip(*outputs, strict=True))
    same = sum(classes[label] == row["label"] for label, row in zip(labels, rows, strict=True))
    gap = np.abs(novelty - [row["novelty"] for row in rows]).max()
    report(f"Predictor on a JPEG's bytes, {method}", seconds["Predictor"], seconds["timm"])
    note = f"{same} of {len(rows)} labels alike, novelty within {gap:.0e}"
    report(f"ONNX Runtime on a crop, {method}", seconds["ONNX"], seconds["timm"], note)


def main(arguments: Sequence[str] = ()) -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--images", type=Path, help="class folders of .jpg files, not made-up ones")
    parser.add_argument("--count", type=int, default=50, help="how many images to time")
    options = parser.parse_args(arguments)
    with tempfile.TemporaryDirectory() as folder:
        if (images := options.images) is None:
            images = Path(folder, "images")
            for name, size in (("square", (64, 64)), ("wide", (96, 64))):
                write_jpegs(images / name, options.count, size)
        paths = sorted(images.rglob("*.jpg"))
        paths = paths[:: max(len(paths) // options.count, 1)]
        for method in ("propagation", "couq"):
            source = couq_dist.Source.of(images, max_per_class=20)
            couq_dist.fit(source, model := Path(folder, method), method=method, device="cpu")
            compare(model, paths, method)
