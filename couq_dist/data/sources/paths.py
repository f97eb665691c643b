"""Which kind of source a path is."""

import itertools
import logging
import re
from contextlib import closing, suppress

from couq_dist.data.decoding import images_among, is_image
from couq_dist.data.images import ImageSet
from couq_dist.data.matching import Matcher
from couq_dist.data.samples import split_in
from couq_dist.data.source import Source
from couq_dist.data.sources import arrays, folders, manifests, shards, sheet_tables
from couq_dist.data.sources.tables import Table
from couq_dist.errors import UserError
from couq_dist.io import files, parquet, sheets
from couq_dist.io.archives import Archive, is_archive
from couq_dist.io.csv import Sheet
from couq_dist.io.kinds import other_kind_at
from couq_dist.io.location import Location

logger = logging.getLogger(__name__)

_FEW_IMAGES = 5
_MOST_PREVIEWS = 20


def open_path(source: Source) -> ImageSet | Table:
    place = Location.of(str(source.path))
    if not place.exists():
        raise UserError(f"There is no file or folder at {place}. Check `path`.")
    origin, suffix = str(place), files.suffix(place.name)
    if place.is_folder():
        names = files.walk(place)
        if found := _shards_or_table(place, names, source, origin):
            return found
        _refuse_previews(place, names, source)
        return folders.open_folder(place, names, source)
    root, names = place.parent, [place.name]
    if is_image(place.name):
        return folders.open_folder(root, names, source)
    if found := _shards_or_table(root, names, source, origin):
        return found
    if suffix in (*sheets.SUFFIXES, *parquet.SUFFIXES):
        matcher = manifests.matcher_below(root)
        sheet = manifests.open_sheet(files.read(place), origin, source, matcher)
        if suffix in parquet.SUFFIXES:
            if not source.image_column and not _lists_images(sheet, matcher):
                return shards.open_shards(root, names, source, origin)  # which says what it lacks
        elif data := sheet_tables.embedding_columns(sheet, source):
            part = sheet_tables.sheet_part(sheet, data[1])
            return Table([part], source, origin, root, names, data[0])
        return manifests.open_manifest(sheet, root, source, matcher)
    if reason := other_kind_at(place):
        raise UserError(f"Cannot read {place}: {reason}.")
    raise UserError(
        f"{place} is not a kind of file that can be read. Give a folder, tar or zip file of "
        "images, a CSV or JSON manifest, or embeddings as Parquet, CSV, .npy or .npz."
    )


def _refuse_previews(root: Location, names: list[str], source: Source) -> None:
    """A few pictures beside archives or tables of many more samples may only show those."""
    images = images_among(names)
    if not 0 < len(images) <= _MOST_PREVIEWS:
        return
    stems = set(map(files.stem, images))
    others = [name for name in names if not is_image(name)]
    own = {name for name in others if files.stem(name) in stems}
    # A file for each picture is its mask or its depth.
    counts = {n: _count(root, n, source) for n in others if n not in own or len(own) < 2}
    if (total := sum(counts.values())) >= 2 * len(images):
        raise UserError(
            f"{root} has {total:,} samples in files such as {max(counts, key=counts.__getitem__)!r}"
            f", and {len(images)} in loose images such as {images[0]!r}. Give the path of the file "
            "or folder to read, or move the others out."
        )


def _count(root: Location, name: str, source: Source) -> int:
    if is_archive(name):
        with closing(Archive(root / name)) as archive:
            return len(images_among(archive.names))
    with suppress(UserError):  # no table
        found = _shards_or_table(root, [name], source.unlabelled(), str(root))
        if isinstance(found, Table):
            return sum(part.count for part in found.parts)
        return len(found.samples) if found else 0
    return 0


def _lists_images(sheet: Sheet, matcher: Matcher) -> bool:
    return any(any(map(matcher.knows, row.cells)) for row in itertools.islice(sheet.rows(), 20))


def _shards_or_table(
    root: Location, names: list[str], source: Source, origin: str
) -> ImageSet | Table | None:
    """The first kind of shard or table that `names` have, unless they are beside images."""
    has_images = any(map(is_image, names))
    in_parquet = shards.shards_among(names, has_images)
    if in_parquet and any("_delta_log/" in name for name in names):
        raise UserError(f"{origin} is a Delta table, whose files hold old rows too. Export it.")
    if in_parquet and (found := shards.find_shards(root, in_parquet, source, origin)):
        return found
    # A set of numbered tar shards may come with a picture or two for its README.
    has_shards = any(re.search(r"\d\.tar$", name) for name in names)
    if has_images and not (has_shards and len(images_among(names)) < _FEW_IMAGES):
        return None
    is_folder = origin == str(root)
    if any(files.suffix(name) == ".npy" for name in names):
        if not is_folder:
            logger.warning(
                f"{origin}: the ids are row numbers. For ids or labels in files beside it, give "
                "the folder that holds them all."
            )
        return arrays.open_npy(root, names, source, origin)
    if bundles := [name for name in names if files.suffix(name) == ".npz"]:
        return arrays.open_npz(root, bundles, source, origin)
    if any(map(is_archive, names)):
        return folders.open_archives(root, names, source, origin)
    if in_parquet and is_folder:
        return shards.open_shards(root, in_parquet, source, origin)  # which says what they lack
    return _sheets_of_embeddings(root, names, source, origin) if is_folder else None


def _sheets_of_embeddings(
    root: Location, names: list[str], source: Source, origin: str
) -> Table | None:
    """A folder of them, as Spark and Dask write one table."""
    names = [name for name in names if files.suffix(name) in (".csv", ".tsv", ".json", ".jsonl")]
    parts, data, no_images = [], None, Matcher(list)
    for name in names:
        if not (content := files.read(root / name)):  # an empty partition
            continue
        try:
            sheet = manifests.open_sheet(content, str(root / name), source, no_images)
        except UserError:
            if data:
                raise
            return None  # no table, so that what the folder lacks is images
        if not (data := data or sheet_tables.embedding_columns(sheet, source)):
            return None
        parts.append(sheet_tables.sheet_part(sheet, data[1], split_in(name)))
    return data and Table(parts, source, origin, root, names, data[0])
