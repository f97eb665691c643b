"""Fitting and FRE scoring, beside scikit-learn's PCA on a CPU and a torch loop on a GPU."""

import argparse
from collections.abc import Sequence

import numpy as np
from sklearn.decomposition import PCA

from benchmarks.synthetic import embeddings
from benchmarks.timing import best_of, report
from couq_dist.compute.backend import Backend
from couq_dist.compute.fitter import Fitter
from couq_dist.compute.subspaces import reconstruction_errors
from couq_dist.methods.parts.elemental import ElementalSettings

VARIANCE = ElementalSettings().old_variance


def scikit_errors(samples: np.ndarray, models: list[PCA]) -> np.ndarray:
    residuals = (samples - pca.inverse_transform(pca.transform(samples)) for pca in models)
    return np.stack([np.linalg.norm(residual, axis=1) for residual in residuals], axis=1)


def on_cpu(width: int, classes: int, per_class: int, scored: int) -> None:
    features, labels = embeddings(classes * per_class + scored, width, classes)
    is_scored = np.random.default_rng(0).permutation(len(labels)) < scored
    samples = features[is_scored]
    groups = [features[(labels == label) & ~is_scored] for label in range(classes)]
    models, subspaces = [], Fitter().subspaces(groups, VARIANCE)
    peer = best_of(lambda: models.extend(PCA(VARIANCE).fit(group) for group in groups), 1)
    ours = best_of(lambda: Fitter().subspaces(groups, VARIANCE), 2)
    report(f"fit {classes} classes of {per_class} × {width}", ours, peer)

    exact = scikit_errors(samples[:200], [PCA(VARIANCE).fit(groups[0].astype(np.float64))])
    error = np.abs(reconstruction_errors(samples[:200], subspaces)[:, :1] / exact - 1).max()
    ours = best_of(lambda: reconstruction_errors(samples, subspaces))
    peer = best_of(lambda: scikit_errors(samples, models), 2)
    axes = sum(len(subspace.basis) for subspace in subspaces)
    rate = 2e-9 * scored * width * (axes + classes) / ours
    note = f"mean rank {axes / classes:.0f}, {rate:.0f} GFLOP/s, {error:.0e} from float64"
    report(f"score {scored} × {width} against {classes} classes", ours, peer, note)


def on_gpu(count: int = 1_000_000, width: int = 2048, classes: int = 1000) -> None:
    import cupy
    import torch

    features = Backend("cuda").put(embeddings(50 * 200, width, 50)[0])
    subspaces = Fitter().subspaces(cupy.split(features, 50), VARIANCE) * (classes // 50)
    samples = cupy.random.default_rng(0).standard_normal((count, width), dtype=np.float32)
    found = {}

    def ours() -> None:
        found["ours"] = reconstruction_errors(samples, subspaces)
        cupy.cuda.Device().synchronize()

    def peer(subspaces: list = subspaces) -> None:
        rows, errors = torch.from_dlpack(samples), []
        for mean, basis in (map(torch.from_dlpack, subspace) for subspace in subspaces):
            centred = rows - mean
            errors.append(torch.addmm(centred, centred @ basis.T, basis, alpha=-1).norm(dim=1))
        found["peer"] = torch.stack(errors, dim=1)
        torch.cuda.synchronize()

    peer(subspaces[:2])
    seconds, peer_seconds = best_of(ours), best_of(peer, 1)
    error = float((torch.from_dlpack(found["ours"]) / found["peer"] - 1).abs().max())
    axes = sum(len(subspace.basis) for subspace in subspaces)
    rate = 2e-12 * count * width * (axes + classes) / seconds
    note = f"mean rank {axes / classes:.0f}, {rate:.0f} TFLOP/s, {error:.0e} from the peer"
    report(f"score {count} × {width} against {classes} classes", seconds, peer_seconds, note)


def main(arguments: Sequence[str] = ()) -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--device", choices=["cpu", "cuda"], default="cpu")
    if parser.parse_args(arguments).device == "cuda":
        on_gpu()
        return
    on_cpu(384, classes=20, per_class=800, scored=10_000)
    on_cpu(384, classes=100, per_class=150, scored=20_000)
    on_cpu(2048, classes=20, per_class=400, scored=10_000)
