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
    samples = describe(root, names, images_among(names), source)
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
    split_of = {name: split_in(name) if len(archives) > 1 else None for name in archives}
    rows: dict[Address, ManifestRow] = {}
    why = ""
    for together in [[name] for name in with_images] if do_clash else [archives]:
        here = {image: at for name in together for image, at in images[name].items()}
        beside = {member: text for name in together for member, text in texts[name].items()}
        split = split_in(together[0])
        loose = [name for name in sheets if not do_clash or (split and split_in(name) == split)]
        read = partial(_read, root, beside)
        described, reason = _rows(origin, [*here, *beside, *loose], list(here), read, source)
        why = why or reason
        for image, at in here.items():  # in the archives' own order, which is quickest to read
            if row := described.get(image):
                id = f"{at.file}/{image}" if do_clash else image
                rows[at] = row._replace(id=id, split=row.split or split_of[at.file])
    samples = samples_of(list(rows.values()), source, origin, why)
    if source.reads_labels and len(with_images) > 1 and not any(samples.labels):
        label_of = _labels_of_archives(with_images, source, origin)
        samples = replace(samples, labels=[label_of[at.file] for at in rows])
    return ImageSet(samples, ImageReader(root), list(rows))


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


def describe(root: Location, names: list[str], wanted: list[str], source: Source) -> Samples:
    """The samples `wanted` among `names`, the files below `root`."""
    rows, why = _rows(str(root), names, wanted, partial(_read, root, {}), source)
    return samples_of([rows[name] for name in sorted(rows)], source, str(root), why)


def _rows(
    origin: str, names: list[str], wanted: list[str], read: Callable[[str], bytes], source: Source
) -> tuple[dict[str, ManifestRow], str]:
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
    return rows, beside.why_unlabelled or layout.why_unlabelled
