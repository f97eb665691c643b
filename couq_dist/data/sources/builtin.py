"""Data sets by name. torchvision only downloads them: its loaders take no subset of folders."""

import io
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import pyarrow as pa
from PIL import Image

from couq_dist.data import cache_files, decoding
from couq_dist.data.images import ImageSet, image_files
from couq_dist.data.source import Source
from couq_dist.data.sources import class_lists
from couq_dist.data.sources.downloads import Download
from couq_dist.data.sources.shards import open_shards, shards_among
from couq_dist.data.sources.tables import Table
from couq_dist.data.store import cache_folder
from couq_dist.errors import UserError, suggest
from couq_dist.io import files, parquet
from couq_dist.io.keys import content_key
from couq_dist.io.location import Location

PLANT_SPECIES = 20

_CIFAR100 = Download("CIFAR100", 170e6)


def open_builtin(source: Source, store: Location) -> ImageSet | Table:
    """Those that come as arrays are turned into Parquet in the store, where workers reach them."""
    root = Location.of(source.path or cache_folder() / "downloads")
    if source.path and not root.exists():  # A mistyped path must not start a long download.
        raise UserError(
            f"There is no folder at {root}. Check `path`, or make it to download there."
        )
    data = _OPENERS[str(source.builtin)](source, root, store / "datasets")
    if isinstance(data, Table):
        return data
    return replace(data, samples=replace(data.samples, origin=source.origin))


def _digits(source: Source, root: Location, prepared: Location) -> ImageSet | Table:
    file = prepared / "digits.parquet"
    if not _is_sound(file):
        from sklearn.datasets import load_digits

        digits = load_digits()
        grey = np.rint(digits.images * 255 / 16).astype(np.uint8)
        _write_images(file, grey, {"label": list(map(str, digits.target))})
    return open_shards(prepared, [file.name], source, source.origin)


def _cifar100(source: Source, root: Location, prepared: Location) -> ImageSet | Table:
    column = "fine_label" if source.builtin == "cifar100_fine" else "coarse_label"
    source = source.model_copy(update={"label_column": source.label_column or column})
    if source.path and (shards := shards_among(files.walk(root), True)):
        return open_shards(root, shards, source, source.origin)
    names = ["cifar100-train.parquet", "cifar100-test.parquet"]
    for name in names:
        if not _is_sound(prepared / name):
            split = _CIFAR100.loaded(_CIFAR100.local(root), train="train" in name)
            fine = [split.classes[target] for target in split.targets]
            coarse = [class_lists.CIFAR100_SUPERCLASS[label] for label in fine]
            _write_images(prepared / name, split.data, {"fine_label": fine, "coarse_label": coarse})
    return open_shards(prepared, names, source, source.origin)


def _eurosat(source: Source, root: Location, prepared: Location) -> ImageSet:
    if source.path and (root / "AnnualCrop").exists():
        folder = root
    else:
        folder = Download("EuroSAT", 90e6).unpacked(root, "eurosat/2750")
    return _class_folders(folder, {child.name: child.name for child in folder.children()})


def _places(source: Source, root: Location, prepared: Location) -> ImageSet:
    """The `val` split is the test set, as `test` has no labels."""
    Download("Places365", 26e9).unpacked(root, "data_256_standard", small=True)
    Download("Places365", 500e6).unpacked(root, "val_256", small=True, split="val")
    folders = {f"data_256_standard/{c[0]}/{c}": c for c in source.classes or class_lists.PLACES}
    train = _class_folders(root, folders).samples
    label_of = {
        code: name[len("/a/") :] for name, code in _pairs(root / "categories_places365.txt")
    }
    held_out = {
        f"val_256/{name}": label_of[code]
        for name, code in _pairs(root / "places365_val.txt")
        if label_of[code] in folders.values()
    }
    splits = ["train"] * len(train) + ["test"] * len(held_out)
    return image_files(
        root, [*train.ids, *held_out], [*train.labels, *held_out.values()], [*splits]
    )


def _plants(source: Source, root: Location, prepared: Location) -> ImageSet:
    choose = partial(_species, source.classes, root)
    if not (folder := root / "2021_train").exists():  # which is a whole copy
        name = f"plants-{content_key(sorted(source.classes))[:8]}" if source.classes else "plants"
        folder = Download("INaturalist", 240e9).species(root, name, choose)
    return _class_folders(folder, choose([child.name for child in folder.children()]))


def _species(classes: Sequence[str] | None, root: Location, folders: list[str]) -> dict[str, str]:
    """Labels by folder: `classes`, or evenly spaced in iNaturalist's order, which is taxonomic."""
    taxa = [name.split("_") for name in folders]
    plants = [("_".join(t), " ".join(t[-2:])) for t in taxa if t[1:2] == ["Plantae"]]
    if classes:
        labels = {label for _, label in plants}
        for absent in set(classes) - labels:
            raise UserError(f"{root} has no plant {absent!r}. {suggest(absent, labels)}")
        return {name: label for name, label in plants if label in classes}
    if len(plants) < PLANT_SPECIES:
        raise UserError(
            f"{root} has {len(plants)} Plantae species, not {PLANT_SPECIES} or more. "
            "Unpack the rest, or name those to use in `classes`."
        )
    middles = range(len(plants), 2 * PLANT_SPECIES * len(plants), 2 * len(plants))
    return dict(plants[middle // (2 * PLANT_SPECIES)] for middle in middles)


def _imagenet21k_ood(source: Source, root: Location, prepared: Location) -> ImageSet:
    if not source.path:
        raise UserError(
            "imagenet21k_ood cannot be downloaded, as ImageNet needs registration. "
            "Set `path` to your copy: a folder with one folder for each synset."
        )
    return _class_folders(root, {c: c for c in source.classes or class_lists.IMAGENET21K_OOD})


_OPENERS: dict[str, Callable[[Source, Location, Location], ImageSet | Table]] = {
    "digits": _digits,
    "eurosat": _eurosat,
    "cifar100": _cifar100,
    "cifar100_fine": _cifar100,
    "places": _places,
    "plants": _plants,
    "imagenet21k_ood": _imagenet21k_ood,
}


def _class_folders(root: Location, label_of: Mapping[str, str]) -> ImageSet:
    """The images in these folders. No other is listed, of the thousands that may lie beside."""
    if absent := [folder for folder in label_of if not (root / folder).exists()]:
        raise UserError(
            f"{root} lacks {len(absent)} of its {len(label_of)} class folders, such as "
            f"{absent[0]!r}. Check `path`, or name the classes to use in `classes`."
        )
    labels = {
        name: label
        for folder, label in label_of.items()
        if (root / folder).is_folder()
        for name in files.walk(root, folder)
        if decoding.is_image(name)
    }
    return image_files(root, [*labels], [*labels.values()], [None] * len(labels))


def _pairs(listing: Location) -> list[list[str]]:
    if not listing.exists():
        raise UserError(f"There is no {listing}. Unpack filelist_places365-standard.tar beside it.")
    return [line.split() for line in listing.read().decode().splitlines() if line.strip()]


def _is_sound(file: Location) -> bool:
    return cache_files.read(file, ["image"]) is not None


def _write_images(
    file: Location, arrays: Iterable[Any], labels: Mapping[str, Sequence[str]]
) -> None:
    def png(array: Any) -> bytes:
        Image.fromarray(array).save(stream := io.BytesIO(), "PNG", compress_level=1)
        return stream.getvalue()

    table = pa.table({"image": list(map(png, arrays)), **labels})
    with parquet.writer(file, parquet.versioned(table.schema)) as sink:
        sink.write_table(table, row_group_size=256)
