"""Files that lie among images and label them. Each is read, or named; none is passed over."""

import json
import logging
import posixpath
import re
from collections import defaultdict
from collections.abc import Callable
from contextlib import suppress

from couq_dist.data.matching import Matcher
from couq_dist.data.names import label_text, looks_like_no_label, same_spelling
from couq_dist.data.samples import split_in
from couq_dist.data.source import Source
from couq_dist.data.sources.manifests import ManifestRow, open_sheet, read_manifest
from couq_dist.errors import UserError
from couq_dist.io import columns, files, parquet, sheets

logger = logging.getLogger(__name__)

_SHEETS = (*sheets.SUFFIXES, *parquet.SUFFIXES)
_UNREAD = (".xlsx", ".xls", ".ods", ".xml", ".mat")
_SIDECARS = (".cls", ".json")
_SOUNDS_LIKE_LABELS = re.compile(r"label|class|annot|metadata|truth|target")
_OUR_OUTPUT = {"novelty", "is_novel", "embedding"}
_MOST_SHEETS = 200  # More are the images' own companions, such as captions or boxes.

Rows = dict[str, ManifestRow]


def may_hold_labels(name: str) -> bool:
    return files.suffix(name) in (*_SHEETS, *_UNREAD, *_SIDECARS)


class LabelsBeside:
    """Changes `rows`, which come with their folders' labels, as the files beside them say.

    `metadata.*` and `.cls` files replace those labels. Any other file supplies them where the
    folders give no classes, and must otherwise agree with the folders.
    """

    def __init__(self, origin: str, rows: Rows, read: Callable[[str], bytes], source: Source):
        self._origin, self._rows, self._read, self._source = origin, rows, read, source
        self._folders = {name: row.label for name, row in rows.items()}
        self._labelled_by: dict[str, str] = {}
        self._matchers: dict[str, Matcher] = {}
        self._has_asked_columns = False
        self.has_replaced_folders = False
        self.why_unlabelled = ""

    def apply(self, others: list[str]) -> set[str]:
        """Returns the files that were read."""
        source, used = self._source, set()
        image_of = {_key(name): name for name in self._rows}
        candidates = [name for name in others if may_hold_labels(name)]
        own = {name: image_of[_key(name)] for name in candidates if _key(name) in image_of}
        if source.reads_labels:
            used |= self._apply_sidecars(own)
        shared = [name for name in candidates if name not in own or _is_metadata(name)]
        shared = [name for name in shared if "submission" not in name.lower()]  # dummy labels
        shared.sort(key=lambda name: (not _is_metadata(name), not _sounds_like_labels(name)))
        for name in shared[:_MOST_SHEETS]:
            if (source.reads_labels or _is_metadata(name)) and self._apply_sheet(name):
                used.add(name)
        if (asked := source.label_column or source.group_column) and not self._has_asked_columns:
            raise UserError(
                f"{self._origin} has no label file with the column {asked!r}. "
                "Leave that setting out, or give the path of a manifest."
            )
        return used

    def _apply_sidecars(self, image_of: dict[str, str]) -> set[str]:
        """A label for each image in a file of its own, as WebDataset keeps them."""
        source = self._source
        named = source.label_column or source.group_column
        for suffix in _SIDECARS[bool(source.label_column) :]:
            names = [name for name in image_of if files.suffix(name) == suffix]
            found = (self._sidecar(name, image_of[name]) for name in names)
            first = next(found, None)
            if first and (suffix == ".cls" or first.label):
                is_decisive = suffix == ".cls" or bool(named)
                self._has_asked_columns |= suffix == ".json"
                self._take(f"*{suffix}", [first, *found], "", is_decisive)
                return set(names)
        return set()

    def _sidecar(self, name: str, image: str) -> ManifestRow:
        content, source = self._read(name), self._source
        if files.suffix(name) == ".cls":
            return ManifestRow(image, image, label_text(content), None, None)
        record = None
        with suppress(ValueError, RecursionError):
            record = json.loads(content)
        record = record if isinstance(record, dict) else {}

        def value(spellings: tuple[str | None, ...]) -> str | None:
            found = record.get(columns.find_column(list(record), list(filter(None, spellings))))
            return None if isinstance(found, list | dict) else label_text(found)

        labels = (source.label_column,) if source.label_column else ("cls", *columns.LABEL[:5])
        return ManifestRow(image, image, value(labels), None, value((source.group_column,)))

    def _apply_sheet(self, name: str) -> bool:
        source, place = self._source, f"{self._origin}/{name}"
        folder = posixpath.dirname(name)
        while folder and not self._below(folder):  # as from `annotations/` to `images/` beside it
            folder = posixpath.dirname(folder)
        below = self._below(folder)
        if not any(self._is_wanted(self._rows[posixpath.join(folder, n)]) for n in below):
            return False
        matcher = self._matchers.setdefault(folder, Matcher(below.copy))
        is_metadata, content = _is_metadata(name), b""
        try:
            content = self._read(name)
            if files.suffix(name) in _UNREAD:
                raise UserError(f"{place} is not CSV or JSON. Save its labels as CSV.")
            sheet = open_sheet(content, place, source, matcher)
            if not is_metadata and _OUR_OUTPUT.intersection(sheet.header):
                return False
            entries, is_labelled = read_manifest(sheet, source, matcher)
        except UserError as error:
            is_binary = files.suffix(name) in _UNREAD and files.suffix(name) != ".xml"
            is_about_them = (
                is_binary or content.startswith(b"version https") or _mentions(content, below)
            )
            is_ours = name.lower().endswith(("metadata.csv", "metadata.jsonl"))
            if not source.reads_labels or not (is_ours or is_about_them):
                return False
            if is_ours or _sounds_like_labels(name) or self._has_usual_header(content):
                raise UserError(
                    f"{error} If it holds no labels, move it out of the folder."
                ) from None
            self._pass_over(f"{name} may label the images, but cannot be read: {error}")
            return False

        rows = [
            row._replace(file=posixpath.normpath(posixpath.join(folder, row.file)))
            for row in entries
        ]
        known = [row for row in rows if row.file in self._rows]
        if not known and not name.lower().endswith("metadata.csv"):
            return False
        self._has_asked_columns = True
        is_decisive = is_metadata or bool(source.label_column)
        if is_labelled:
            self._take(name, rows if is_metadata else known, folder, is_decisive)
        elif source.reads_labels and len(sheet.header) > 1:
            self._pass_over(
                f"{name} lists the images, but has no usual column of labels. To use one of "
                f"{', '.join(sheet.header[:20])}, set `label_column`."
            )
        for row in rows if is_metadata else known:
            own = self._rows.get(row.file) or ManifestRow(row.file, row.file, None, None, None)
            is_used = is_metadata or self._labelled_by.get(row.file) == name
            split = row.split or own.split or (None if is_metadata else split_in(name))
            self._rows[row.file] = own._replace(
                split=split if is_used else own.split, group=row.group or own.group
            )
        return is_labelled or is_metadata

    def _take(self, name: str, entries: list[ManifestRow], folder: str, is_decisive: bool) -> None:
        below = [posixpath.join(folder, image) for image in self._below(folder)]
        if not is_decisive:
            entries = [
                row for row in entries if not _is_metadata(self._labelled_by.get(row.file, ""))
            ]
            classes = {self._folders[row.file] for row in entries} - {None}
            if len({self._folders.get(image) for image in below} - {None}) > 1 and classes:
                self._check_agreement(name, entries)
                entries = [row for row in entries if self._folders[row.file] is None]
                if not all(row.label in set(self._folders.values()) for row in entries[:1]):
                    return
                below = []
        self.has_replaced_folders |= bool(below)
        for image in below:
            if image not in self._labelled_by:
                self._rows[image] = self._rows[image]._replace(label=None)
        for entry in entries:
            own = self._rows.setdefault(entry.file, entry._replace(id=entry.file))
            other = self._labelled_by.get(entry.file)
            if other and own.label != entry.label and not (is_decisive and _is_metadata(other)):
                raise UserError(
                    f"{self._origin}: {other} labels {entry.file!r} {own.label!r}, and {name} "
                    f"labels it {entry.label!r}. Give the path of the one to use."
                )
            self._labelled_by[entry.file] = name
            self._rows[entry.file] = own._replace(label=entry.label, group=entry.group or own.group)

    def _check_agreement(self, name: str, entries: list[ManifestRow]) -> None:
        """A file agrees with the folders if it gives their names, or a number for each."""
        folders_of, labels_of = defaultdict(set), defaultdict(set)
        pairs = {(self._folders[row.file], row.label): row.file for row in entries}
        for (folder, label), image in pairs.items():
            if not folder or not label or looks_like_no_label(label) or looks_like_no_label(folder):
                continue
            folders_of[label].add(folder)
            labels_of[folder].add(label)
            is_code = label.isdigit() and len(folders_of[label]) == len(labels_of[folder]) == 1
            if not is_code and not same_spelling(folder, label):
                raise UserError(
                    f"{self._origin}: {name} labels {image!r} {label!r}, and its folder says "
                    f"{folder!r}. To use that file, give its path or name its `label_column`. "
                    "To use the folders, move it out."
                )

    def _pass_over(self, reason: str) -> None:
        self.why_unlabelled = reason
        logger.warning(f"{self._origin}: {reason}")

    def _below(self, folder: str) -> list[str]:
        prefix = f"{folder}/" if folder else ""
        return [name[len(prefix) :] for name in self._folders if name.startswith(prefix)]

    def _is_wanted(self, row: ManifestRow) -> bool:
        return not self._source.splits or row.split in (None, *self._source.splits)

    def _has_usual_header(self, content: bytes) -> bool:
        first = content[:1000].decode(errors="replace").splitlines()[:1]
        return bool(
            columns.find_column(re.split(r"[,;\t|:]", "".join(first)), columns.LIKELY_LABEL)
        )


def _key(name: str) -> str:
    return posixpath.splitext(name)[0]


def _is_metadata(name: str) -> bool:
    return _key(posixpath.basename(name)).lower() == "metadata"


def _sounds_like_labels(name: str) -> bool:
    return bool(_SOUNDS_LIKE_LABELS.search(name.lower()))


def _mentions(content: bytes, images: list[str]) -> bool:
    """Whether a text names several of the images. Numbers alone could be anything."""
    text = content[: 2**24].replace(b"\0", b"").decode(errors="replace")
    found = set(re.split(r"""[\s,;|"'<>/\\]+""", text))
    names = {posixpath.basename(image).split()[-1] for image in images}
    names |= {stem for name in names if not (stem := _key(name)).isdigit() and len(stem) > 2}
    return len(found & names) >= min(3, len(images))
