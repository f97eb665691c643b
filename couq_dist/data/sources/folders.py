"""Images in a folder or in archives, labelled by their folders or by files among them."""

import logging
import posixpath
from collections import Counter
from collections.abc import Callable
from contextlib import closing
from dataclasses import replace

from couq_dist.data.decoding import images_among
from couq_dist.data.images import Address, ImageReader, ImageSet
from couq_dist.data.samples import Samples, split_in
from couq_dist.data.source import Source
from couq_dist.data.sources import label_files
from couq_dist.data.sources.layouts import Layout
from couq_dist.data.sources.manifests import ManifestRow
from couq_dist.errors import UserError
from couq_dist.io import files
from couq_dist.io.archives import Archive
from couq_dist.io.location import Location

logger = logging.getLogger(__name__)


def open_folder(root: Location, names: list[str], source: Source) -> ImageSet:
    """The images among `names`, the files below `root`."""
    samples = describe(
        str(root), names, images_among(names), lambda n: files.read(root / n), source
    )
    return ImageSet(samples, ImageReader(root), [Address(name) for name in samples.ids])


def open_archives(root: Location, names: list[str], source: Source, origin: str) -> ImageSet:
    """As if they were unpacked into one folder, or each into its own if they would clash."""
    addresses: dict[tuple[str, str], Address] = {}
    texts: dict[tuple[str, str], bytes] = {}
    for name in names:
        with closing(Archive(root / name)) as archive:
            for row, image in enumerate(images_among(archive.names)):
                addresses[name, image] = Address(name, row)
            for member in filter(label_files.may_hold_labels, archive.names):
                texts[name, member] = archive.read(member)
    do_clash = max(Counter(image for _, image in addresses).values(), default=0) > 1

    parts: list[tuple[Samples, list[Address]]] = []
    for together in [[name] for name in names] if do_clash else [names]:
        here = {image: at for (name, image), at in addresses.items() if name in together}
        beside = {member: text for (name, member), text in texts.items() if name in together}
        samples = describe(origin, [*here, *beside], list(here), beside.__getitem__, source)
        # In the archives' own order, in which they are quickest to read.
        place = {id: row for row, id in enumerate(samples.ids)}
        samples = samples.take([place[image] for image in here if image in place])
        found = [here[id] for id in samples.ids]
        ids = [
            f"{at.file}/{id}" if do_clash else id for id, at in zip(samples.ids, found, strict=True)
        ]
        split_of = {name: split_in(name) if len(names) > 1 else None for name in together}
        splits = [own or split_of[at.file] for own, at in zip(samples.splits, found, strict=True)]
        parts.append((replace(samples, ids=ids, splits=splits), found))
    joined = replace(
        parts[0][0],
        ids=[id for part, _ in parts for id in part.ids],
        labels=[label for part, _ in parts for label in part.labels],
        splits=[split for part, _ in parts for split in part.splits],
        groups=[group for part, _ in parts for group in part.groups or ()] or None,
    )
    return ImageSet(joined, ImageReader(root), [at for _, found in parts for at in found])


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
    layout = Layout(dict.fromkeys(map(posixpath.dirname, wanted)), source, origin)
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
    return Samples(
        origin,
        [row.file for row in ordered],
        [row.label for row in ordered],
        [row.split for row in ordered],
        [row.group for row in ordered] if source.group_column else None,
        why_unlabelled=beside.why_unlabelled or layout.why_unlabelled,
    )
