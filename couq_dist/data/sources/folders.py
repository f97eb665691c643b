"""Images in a folder or in archives, labelled by their folders or by files among them."""

import logging
import posixpath
import re
from collections import Counter
from collections.abc import Callable
from contextlib import closing
from dataclasses import replace
from functools import partial

from couq_dist.data.decoding import images_among
from couq_dist.data.images import Address, ImageReader, ImageSet
from couq_dist.data.samples import Samples, split_in
from couq_dist.data.source import Source
from couq_dist.data.sources import label_files
from couq_dist.data.sources.layouts import Layout
from couq_dist.data.sources.manifests import ManifestRow, samples_of
from couq_dist.errors import UserError
from couq_dist.io import files
from couq_dist.io.archives import Archive, is_archive
from couq_dist.io.location import Location

logger = logging.getLogger(__name__)


def open_folder(root: Location, names: list[str], source: Source) -> ImageSet:
    """The images among `names`, the files below `root`."""
    samples = describe(
        str(root), names, images_among(names), lambda n: files.read(root / n), source
    )
    return ImageSet(samples, ImageReader(root), [Address(name) for name in samples.ids])


def open_archives(root: Location, names: list[str], source: Source, origin: str) -> ImageSet:
    """The archives among `names`, as if unpacked into one folder, or apart if they would clash."""
    archives = list(filter(is_archive, names))
    images: dict[str, dict[str, Address]] = {}
    texts: dict[str, dict[str, bytes]] = {}
    for name in archives:
        with closing(Archive(root / name)) as archive:
            held = images_among(archive.names)
            images[name] = {image: Address(name, row) for row, image in enumerate(held)}
            members = filter(label_files.may_hold_labels, archive.names)
            texts[name] = {
                member: b"" if member.endswith(label_files.OPAQUE) else archive.read(member)
                for member in members
            }
    do_clash = len(set().union(*images.values())) < sum(map(len, images.values()))
    sheets = list(filter(label_files.may_hold_labels, names))

    with_images = [name for name in archives if images[name]]
    parts: list[tuple[Samples, list[Address]]] = []
    for together in [[name] for name in with_images] if do_clash else [archives]:
        here = {image: at for name in together for image, at in images[name].items()}
        beside = {member: text for name in together for member, text in texts[name].items()}
        split = split_in(together[0])
        loose = [name for name in sheets if not do_clash or (split and split_in(name) == split)]
        read = partial(_read, root, beside)
        samples = describe(origin, [*here, *beside, *loose], list(here), read, source)
        # In the archives' own order, in which they are quickest to read.
        place = {id: row for row, id in enumerate(samples.ids)}
        samples = samples.take([place[image] for image in here if image in place])
        found = [here[id] for id in samples.ids]
        ids = [
            f"{at.file}/{id}" if do_clash else id for id, at in zip(samples.ids, found, strict=True)
        ]
        split_of = {name: split_in(name) if len(archives) > 1 else None for name in together}
        splits = [own or split_of[at.file] for own, at in zip(samples.splits, found, strict=True)]
        parts.append((replace(samples, ids=ids, splits=splits), found))
    joined = replace(
        parts[0][0],
        ids=[id for part, _ in parts for id in part.ids],
        labels=[label for part, _ in parts for label in part.labels],
        splits=[split for part, _ in parts for split in part.splits],
        groups=[group for part, _ in parts for group in part.groups or ()] or None,
    )
    addresses = [at for _, found in parts for at in found]
    if source.reads_labels and len(with_images) > 1 and not any(joined.labels):
        label_of = _labels_of_archives(with_images, source, origin)
        joined = replace(joined, labels=[label_of[at.file] for at in addresses])
    return ImageSet(joined, ImageReader(root), addresses)


def _labels_of_archives(archives: list[str], source: Source, origin: str) -> dict[str, str | None]:
    """`cat.zip` stands for the folder `cat`, and a numbered shard for the folder that it is in."""
    are_shards = any(re.search(r"\d", posixpath.basename(name)) for name in archives)
    folder_of = {
        name: posixpath.dirname(name) if are_shards else re.sub(r"(\.tar)?\.\w+$", "", name)
        for name in archives
    }
    layout = Layout(Counter(folder_of.values()), source, origin)
    return {
        name: None if layout.doubt else layout.placements[folder].label
        for name, folder in folder_of.items()
    }


def _read(root: Location, packed: dict[str, bytes], name: str) -> bytes:
    return packed[name] if name in packed else files.read(root / name)


def describe(
    origin: str, names: list[str], wanted: list[str], read: Callable[[str], bytes], source: Source
) -> Samples:
    """The samples `wanted` among the files `names`, of which `read` gives any other's content."""
    if not wanted:
        found = f"It holds {names[0]!r}. " if names else ""
        raise UserError(
            f"{origin} holds no images. {found}Give a folder of images (JPEG, PNG, WebP, TIFF and "
            "others), or the path of a manifest or of a table of embeddings."
        )
    layout = Layout(Counter(map(posixpath.dirname, wanted)), source, origin)
    rows = {
        name: ManifestRow(name, name, *placement, None)
        for name in wanted
        if (placement := layout.placements.get(posixpath.dirname(name)))
    }
    others = sorted(set(names).difference(wanted))
    beside = label_files.LabelsBeside(origin, rows, read, source)
    used = beside.apply(others)
    if passed := [name for name in others if name not in used]:
        logger.warning(
            f"{origin}: passing over {len(passed):,} files that are not images, "
            f"such as {passed[0]!r}."
        )
    if source.reads_labels and not beside.has_replaced_folders:
        if layout.doubt:
            raise UserError(layout.doubt)
        if layout.notice:
            logger.warning(layout.notice)
    ordered = [rows[name] for name in sorted(rows)]
    return samples_of(ordered, source, origin, beside.why_unlabelled or layout.why_unlabelled)
