"""Folders of images: `[<split>/][<class>/]<file>`, or labelled by a `metadata.csv` among them."""

import logging
import posixpath

from couq_dist.data import decoding
from couq_dist.data.images import ImageSet, image_files
from couq_dist.data.names import label_text
from couq_dist.data.samples import SPLITS
from couq_dist.data.source import Source
from couq_dist.data.sources.manifests import read_entries
from couq_dist.errors import UserError
from couq_dist.io.files import suffix
from couq_dist.io.location import Location

logger = logging.getLogger(__name__)

_METADATA = "metadata.csv"


def open_folder(root: Location, names: list[str], source: Source) -> ImageSet:
    """The images among `names`, the files below `root`."""
    images = [name for name in names if suffix(name) in decoding.SUFFIXES]
    sheets = [name for name in names if posixpath.basename(name).lower() == _METADATA]
    others = sorted(set(names).difference(images, sheets))
    if not images:
        found = f"It holds {others[0]!r}. " if others else ""
        raise UserError(
            f"{root} holds no images. {found}Give a folder of images (JPEG, PNG, WebP, TIFF and "
            "others), or the path of a .csv, .parquet or .npz file."
        )
    if others:
        logger.warning(
            f"{root}: passing over {len(others):,} files that are not images, "
            f"such as {others[0]!r}."
        )
    if source.label_column and not sheets:
        raise UserError(
            f"{root} is labelled by its folders, and has no {_METADATA} with the column "
            f"{source.label_column!r}. Remove `label_column`, or give the path of a manifest."
        )

    wrapper = _wrapper(images)
    split_of = _split_folders(root, wrapper, images)
    labels: dict[str, str | None] = {}
    splits: dict[str, str | None] = {}
    nested = None
    for name in images:
        folders = name[len(wrapper) :].split("/")[:-1]
        splits[name] = split_of[folders.pop(0)] if split_of and folders else None
        labels[name] = label_text(folders[0]) if folders else None
        nested = name if len(folders) > 1 else nested
    if nested and not sheets:
        logger.warning(
            f"{root}: images in nested folders take the outer one's name, "
            f"so {nested!r} is labelled {labels[nested]!r}."
        )
    for sheet in sheets:
        _apply_metadata(root, sheet, source, labels, splits)
    images = sorted(labels)
    return image_files(root, images, [labels[n] for n in images], [splits.get(n) for n in images])


def _wrapper(images: list[str]) -> str:
    """Folders that only wrap the data set, as an unpacked archive's do."""
    shared = posixpath.commonprefix([images[0], images[-1]]).split("/")[:-1]
    depth = min(name.count("/") for name in images)
    wrapper = ""
    for folder in shared[: max(depth - 1, 0)]:
        if folder.lower() in SPLITS:
            break
        wrapper += folder + "/"
    return wrapper


def _split_folders(root: Location, wrapper: str, images: list[str]) -> dict[str, str]:
    """The split of each top folder, or nothing if those are classes: a train is a class too."""
    holds_images: dict[str, bool] = {}
    for name in images:
        top, *rest = name[len(wrapper) :].split("/")
        if rest:
            holds_images[top] = holds_images.get(top, False) or len(rest) == 1
    splits = {top: SPLITS[top.lower()] for top in holds_images if top.lower() in SPLITS}
    others = [top for top in holds_images if top not in splits]
    if others and (len(splits) > 1 or not all(holds_images[top] for top in splits)):
        raise UserError(
            f"{root}: {next(iter(splits))!r} looks like a split, but {others[0]!r} beside it is "
            "not train, validation or test. Give the path of one split, or move that folder out."
        )
    return {} if others else splits


def _apply_metadata(
    root: Location,
    sheet: str,
    source: Source,
    labels: dict[str, str | None],
    splits: dict[str, str | None],
) -> None:
    """A sheet's labels replace those of the folders below it."""
    prefix = sheet[: -len(_METADATA)]
    entries, is_labelled = read_entries(root / sheet, source)
    if is_labelled:
        labels.update({name: None for name in labels if name.startswith(prefix)})
    for entry in entries:
        name = posixpath.normpath(prefix + entry.file)
        labels[name] = entry.label if is_labelled else labels.get(name)
        splits[name] = entry.split or splits.get(name)
