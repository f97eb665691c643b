"""Files that lie among images and label them. Each is read, or named; none is passed over."""

import bisect
import itertools
import json
import logging
import posixpath
import re
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable
from contextlib import suppress
from functools import cached_property

from couq_dist.data.decoding import images_among
from couq_dist.data.matching import Matcher
from couq_dist.data.names import label_text, looks_like_no_label, same_spelling
from couq_dist.data.samples import are_splits, split_in
from couq_dist.data.source import Source
from couq_dist.data.sources.manifests import ManifestRow, open_sheet, read_manifest
from couq_dist.errors import UserError
from couq_dist.io import columns, files, parquet, sheets
from couq_dist.io.archives import is_archive
from couq_dist.io.csv import Sheet
from couq_dist.io.kinds import other_kind

logger = logging.getLogger(__name__)

# Never read here, so that only their names tell whether they hold labels.
OPAQUE = (
    ".xlsx",
    ".xlsm",
    ".xls",
    ".ods",
    ".numbers",
    ".mat",
    ".pkl",
    ".pickle",
    ".feather",
    ".gz",
)
_SIDECARS = (".cls", ".json")
_SUFFIXES = {*sheets.SUFFIXES, *parquet.SUFFIXES, *OPAQUE, *_SIDECARS, *sheets.MARKUP}
_SIDECAR_KEYS = ("cls", *(name for name in columns.LIKELY_LABEL if name != "y"))
_SOUNDS_LIKE_LABELS = re.compile(r"label|class|annot|metadata|truth|target")
_OUR_OUTPUT = {"novelty", "is_novel", "embedding"}
_KEEP_FOLDERS = "To keep the folders' labels, name one of them with --literal-label."


def may_hold_labels(name: str) -> bool:
    """A competition's sample submission does not: its labels are made up."""
    is_other = is_archive(name) or "submission" in name.lower()
    return files.suffix(name) in _SUFFIXES and not is_other


class LabelsBeside:
    """Changes `rows`, which come with their folders' labels, as the files beside them say.

    `metadata.*` and `.cls` files replace those labels. Any other file supplies them where the
    folders give no classes, and must otherwise agree with the folders.
    """

    def __init__(
        self,
        origin: str,
        rows: dict[str, ManifestRow],
        read: Callable[[str], bytes],
        source: Source,
    ) -> None:
        self._origin, self._rows, self._read, self._source = origin, rows, read, source
        self._folder_label = {name: row.label for name, row in rows.items()}
        self._classes = set(filter(None, self._folder_label.values()))
        self._are_folders_confirmed = not self._classes.isdisjoint(source.confirmed_classes)
        self._labelled_by: dict[str, str] = {}
        self._matchers: dict[str, Matcher] = {}
        self._has_named_columns = False
        self.has_replaced_folders = False
        self.why_unlabelled = ""

    def apply(self, others: list[str]) -> set[str]:
        """Returns the files that were read."""
        source, used = self._source, set()
        if candidates := list(filter(may_hold_labels, others)):
            if source.reads_labels:
                used |= self._apply_sidecars(candidates)
            # What is named after one image is its caption or its boxes.
            stems = set(map(_stem, self._rows))
            own = Counter(files.suffix(name) for name in candidates if _stem(name) in stems)
            shared = [n for n in candidates if _stem(n) not in stems or own[files.suffix(n)] < 2]
            for name in sorted(set(shared) - used, key=lambda name: (not _is_metadata(name), name)):
                if (source.reads_labels or _is_metadata(name)) and self._apply_sheet(name):
                    used.add(name)
        if (named := source.label_column or source.group_column) and not self._has_named_columns:
            raise UserError(
                f"{self._origin} has no label file with the column {named!r}. "
                "Leave that setting out, or give the path of a manifest."
            )
        return used

    def _apply_sidecars(self, candidates: list[str]) -> set[str]:
        """A label for each image in a file of its own, as WebDataset keeps them."""
        image_of = {posixpath.splitext(name)[0]: name for name in self._rows}
        for suffix in (".json",) if self._source.label_column else _SIDECARS:
            pairs = ((name, image_of.get(name.removesuffix(suffix))) for name in candidates)
            own = {name: image for name, image in pairs if image}
            found = (self._sidecar(name, image) for name, image in own.items())
            if (first := next(found, None)) and (suffix == ".cls" or first.label):
                self._has_named_columns |= suffix == ".json"
                is_decisive = suffix == ".cls" or bool(self._source.label_column)
                self._take(f"*{suffix}", [first, *found], "", is_decisive)
                return set(own)
        return set()

    def _sidecar(self, name: str, image: str) -> ManifestRow:
        content, source = self._read(name), self._source
        if name.endswith(".cls"):
            return ManifestRow(image, image, label_text(content), None, None)
        record = {}
        with suppress(ValueError, TypeError, RecursionError):
            record = {**json.loads(content)}

        def value(given: str | None, usual: tuple[str, ...] = ()) -> str | None:
            found = record.get(columns.find_column(list(record), [given] if given else usual))
            return None if isinstance(found, list | dict) else label_text(found)

        label = value(source.label_column, _SIDECAR_KEYS)
        return ManifestRow(image, image, label, None, value(source.group_column))

    def _apply_sheet(self, name: str) -> bool:
        source, is_metadata = self._source, _is_metadata(name)
        folder = posixpath.dirname(name)
        while folder and not self._below(folder):  # as from `annotations/` to `images/` beside it
            folder = posixpath.dirname(folder)
        splits = (self._rows[image].split for image in self._below(folder))
        if source.splits and set(splits).isdisjoint((None, *source.splits)):
            return False
        if (opened := self._open(name, folder)) is None:
            return False
        sheet, rows, is_labelled = opened
        if not is_metadata:  # whose missing images are reported
            rows = [row for row in rows if row.file in self._folder_label]
        self._has_named_columns = True
        if is_labelled:
            self._take(name, rows, folder, is_metadata or bool(source.label_column))
        elif source.reads_labels:
            self._check_other_columns(name, sheet, rows)
        for row in rows:
            own = self._rows.get(row.file) or row._replace(label=None)
            split = own.split
            if is_metadata or self._labelled_by.get(row.file) == name:
                split = row.split or split or split_in(posixpath.basename(name))
            self._rows[row.file] = own._replace(split=split, group=row.group or own.group)
        return is_labelled or is_metadata

    def _open(self, name: str, folder: str) -> tuple[Sheet, list[ManifestRow], bool] | None:
        """None for a file that is not about the images. One that is, and is unreadable, stops."""
        place, content = f"{self._origin}/{name}", b""
        if folder not in self._matchers:
            images = [image[len(folder) :].lstrip("/") for image in self._below(folder)]
            self._matchers[folder] = Matcher(lambda: images)
        try:
            if files.suffix(name) in OPAQUE:
                raise UserError(f"{place} is not CSV or JSON. Save its labels as CSV.")
            content = self._read(name)
            sheet = open_sheet(content, place, self._source, self._matchers[folder])
            if _OUR_OUTPUT.intersection(sheet.header) and not _is_metadata(name):
                return None
            if _is_legend(sheet, len(self._below(folder))):
                return None
            listed, is_labelled = read_manifest(sheet, self._source, self._matchers[folder])
            rows = [
                row._replace(id=(file := _joined(folder, row.file)), file=file) for row in listed
            ]
            if rows and self._folder_label.keys().isdisjoint(row.file for row in rows):
                raise UserError(f"{place} has no column with the paths of the images beside it.")
            return sheet, rows, is_labelled
        except UserError as error:
            if not self._source.reads_labels:
                return None
            is_opaque = files.suffix(name) in OPAQUE or bool(content and other_kind(content))
            if not name.lower().endswith(("metadata.csv", "metadata.jsonl")):
                if self._are_folders_confirmed or not (is_opaque or self._are_named_in(content)):
                    return None
                if not (_SOUNDS_LIKE_LABELS.search(name.lower()) or _speaks_of_labels(content)):
                    self._pass_over(f"{name} may label the images, but cannot be read: {error}")
                    return None
            remedy = _KEEP_FOLDERS if self._classes and not _is_metadata(name) else ""
            raise UserError(f"{error} If it has no labels, move it out. {remedy}".strip()) from None

    def _take(self, name: str, entries: list[ManifestRow], folder: str, is_decisive: bool) -> None:
        are_labelled = any(self._folder_label.get(entry.file) for entry in entries)
        if not is_decisive:
            entries = [e for e in entries if not _is_metadata(self._labelled_by.get(e.file, ""))]
            if self._are_folders_confirmed or len(self._classes) > 1:
                entries = self._beside_classes(name, entries)
                are_labelled = False
        if is_decisive or are_labelled:
            self.has_replaced_folders = True
            for image in set(self._below(folder)).difference(self._labelled_by):
                self._rows[image] = self._rows[image]._replace(label=None)
        for entry in entries:
            own, other = self._rows.get(entry.file, entry), self._labelled_by.get(entry.file)
            if other and own.label != entry.label and not _is_metadata(other):
                raise UserError(
                    f"{self._origin}: {other} labels {entry.file!r} {own.label!r}, and {name} "
                    f"labels it {entry.label!r}. Give the path of the one to use."
                )
            self._labelled_by[entry.file] = name
            self._rows[entry.file] = own._replace(label=entry.label, group=entry.group or own.group)

    def _beside_classes(self, name: str, entries: list[ManifestRow]) -> list[ManifestRow]:
        """The entries for images outside the class folders, if all the others agree with those."""
        pairs = {(self._folder_label[entry.file], entry.label): entry.file for entry in entries}
        if (clash := _disagreement(pairs)) and not self._are_folders_confirmed:
            raise UserError(
                f"{self._origin}: {name} labels {pairs[clash]!r} {clash[1]!r}, and its folder says "
                f"{clash[0]!r}. To use that file, give its path, or its `label_column`. "
                f"{_KEEP_FOLDERS}"
            )
        outside = [entry for entry in entries if self._folder_label[entry.file] is None]
        if clash or (outside and self._classes.isdisjoint(entry.label for entry in outside)):
            self._pass_over(f"{name} is not used, as its labels are not the folders' names.")
            return []
        return outside

    def _check_other_columns(self, name: str, sheet: Sheet, entries: list[ManifestRow]) -> None:
        """A column of a few values that cut across the folders may be the real labels."""
        cells = [row.cells for row in sheet.rows()]
        folders = [self._folder_label.get(entry.file) for entry in entries]
        likely = []
        for place, header in enumerate(sheet.header):
            values = [row[place] or None for row in cells]
            is_aligned = len(values) == len(folders) and any(folders) and _are_categories(values)
            if is_aligned and not _disagreement(zip(folders, values, strict=True)):
                return
            if _are_categories(values) and not are_splits(filter(None, values)):
                likely.append(header)
        if not likely or self._are_folders_confirmed:
            return
        found = (
            f"{name} lists the images, but has no usual column of labels. To use one of "
            f"{', '.join(likely[:20])}, set `label_column`."
        )
        if any(folders):
            raise UserError(f"{self._origin}: {found} {_KEEP_FOLDERS}")
        self._pass_over(found)

    def _pass_over(self, reason: str) -> None:
        if not self.why_unlabelled:  # There may be a thousand such files.
            self.why_unlabelled = reason
            logger.warning(f"{self._origin}: {reason}")

    def _below(self, folder: str) -> list[str]:
        if not folder:
            return self._images
        first, end = (bisect.bisect_left(self._images, folder + mark) for mark in "/0")
        return self._images[first:end]

    def _are_named_in(self, content: bytes) -> bool:
        text = content[: 2**24].replace(b"\0", b"").decode(errors="replace")
        found = self._words.intersection(re.split(r"""[\s,;:|"'<>/\\]+""", text))
        return len(found) >= min(3, len(self._images))

    @cached_property
    def _images(self) -> list[str]:
        return sorted(self._folder_label)

    @cached_property
    def _words(self) -> set[str]:
        """How a text would name the images. Numbers alone could be anything."""
        names = {posixpath.basename(image).split()[-1] for image in self._images}
        return names | {stem for stem in map(_stem, names) if not stem.isdigit() and len(stem) > 2}


def _is_legend(sheet: Sheet, images: int) -> bool:
    """It gives each class's number a name. Those numbers would also fit a few numbered images."""
    rows = [row.cells for row in itertools.islice(sheet.rows(), (images + 1) // 2)]
    cells = [set(column) for column in zip(*rows, strict=True)]
    counts = [set(map(str, range(first, first + len(rows)))) for first in (0, 1)]
    is_few = 2 * len(rows) < images and not any(images_among(row) for row in rows)
    return is_few and all(len(c) == len(rows) for c in cells) and any(c in counts for c in cells)


def _disagreement(
    pairs: Iterable[tuple[str | None, str | None]],
) -> tuple[str | None, str | None] | None:
    """A folder and a label that is neither its name nor a number that stands for it alone."""
    folders_of, labels_of = defaultdict(set), defaultdict(set)
    for folder, label in dict.fromkeys(pairs):
        if folder and label and not (looks_like_no_label(label) or looks_like_no_label(folder)):
            folders_of[label].add(folder)
            labels_of[folder].add(label)
            is_code = label.isdigit() and len(folders_of[label]) == len(labels_of[folder]) == 1
            if not is_code and not same_spelling(folder, label):
                return folder, label
    return None


def _are_categories(values: list[str | None]) -> bool:
    """A few words, or codes that count from near 0, as sizes and scores do not."""
    distinct = set(filter(None, values))
    if all(re.fullmatch(r"[-\d.,:/ ]+", value) for value in distinct):
        distinct = (
            distinct if distinct <= set(map(str, range(-1, 2 * len(distinct) + 1))) else set()
        )
    return 1 < len(distinct) <= 0.75 * len(values)


def _speaks_of_labels(content: bytes) -> bool:
    """In its header, or in a key or a tag."""
    text = content[: 2**16].decode(errors="replace")
    header = re.split(r"[,;\t|]", text.partition("\n")[0][:1000])
    has_key = re.search(r"""["<](label|class|choice|annotation|categor)\w*("\s*:|[ >])""", text)
    return bool(has_key or columns.find_column(header, columns.LIKELY_LABEL))


def _joined(folder: str, file: str) -> str:
    return file if "://" in file else posixpath.normpath(posixpath.join(folder, file))


def _stem(name: str) -> str:
    return posixpath.splitext(posixpath.basename(name))[0]


def _is_metadata(name: str) -> bool:
    return _stem(name).lower() == "metadata"
