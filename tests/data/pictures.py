"""Small images and a backbone that needs no network."""

import io
import tarfile
import zipfile
from pathlib import Path

import numpy as np
from PIL import Image

from couq_dist.data.backbone import Backbone


def picture(seed, size=(40, 32)):
    coarse = np.random.default_rng(seed).integers(0, 256, (4, 5, 3), dtype=np.uint8)
    return Image.fromarray(coarse).resize(size, Image.Resampling.BICUBIC)


def encoded(image, kind="PNG", **options):
    image.save(stream := io.BytesIO(), kind, **options)
    return stream.getvalue()


def write_tree(root, names):
    """A different picture at each of these paths, in the format of its suffix."""
    for seed, name in enumerate(names):
        path = Path(root, name)
        path.parent.mkdir(parents=True, exist_ok=True)
        picture(seed).save(path)
    return root


def lay_out(root, names, texts=()):
    """Empty files, for what opens no image, and `texts` by their names."""
    for name, text in {**dict.fromkeys(names.split(), ""), **dict(texts)}.items():
        Path(root, name).parent.mkdir(parents=True, exist_ok=True)
        Path(root, name).write_bytes(text if isinstance(text, bytes) else text.encode())
    return root


def archive(path, members):
    path.parent.mkdir(exist_ok=True)
    if path.suffix == ".zip":
        with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED) as zipped:
            for name, content in members.items():
                zipped.writestr(name, content)
        return path
    with tarfile.open(path, "w:gz" if path.suffix == ".gz" else "w") as tar:
        for name, content in members.items():
            (member := tarfile.TarInfo(name)).size = len(content)
            tar.addfile(member, io.BytesIO(content))
    return path


def random_backbone(folder, name="test_resnet", seed=0, **fields):
    import timm
    import torch
    from safetensors.torch import save_file

    torch.manual_seed(seed)
    path = Path(folder, f"{name}-{seed}.safetensors")
    save_file(timm.create_model(name).state_dict(), path)
    return Backbone(name=name, weights=str(path), **fields)


def cosines(a, b):
    return (a * b).sum(axis=1) / np.linalg.norm(a, axis=1) / np.linalg.norm(b, axis=1)
