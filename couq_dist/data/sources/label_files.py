"""Files that lie among images and label them. Each is read, or named; none is passed over."""

import itertools
import logging
import posixpath
import random
from collections import Counter
from collections.abc import Callable
from functools import partial

from couq_dist.data.names import label_text, same_spelling
from couq_dist.data.samples import are_splits, split_in
from couq_dist.data.source import Source
from couq_dist.data.sources import sidecars
from couq_dist.data.sources.image_tree import ImageTree
from couq_dist.data.sources.label_hints import (
    SOUNDS_LIKE_LABELS,
    are_categories,
    disagreement,
    is_legend,
    is_metadata,
    speaks_of_labels,
)
from couq_dist.data.sources.manifests import ManifestRow, open_sheet, read_manifest
from couq_dist.data.sources.split_lists import HELD_OUT, SplitLists
from couq_dist.errors import UserError
from couq_dist.io import files, parquet, sheets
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
_SUFFIXES = {*sheets.SUFFIXES, *parquet.SUFFIXES, *OPAQUE, *sidecars.SUFFIXES, *sheets.MARKUP}
_SAMPLED_FILES = 500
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
        self._tree, self._splits = ImageTree(self._folder_label), SplitLists(origin)
        self._has_named_columns = False
        self._unread_split = ""
        self.has_replaced_folders = False
        self.why_unlabelled = ""

    def apply(self, others: list[str]) -> set[str]:
        """Returns the files that were read."""
        source, used = self._source, set[str]()
        if candidates := list(filter(may_hold_labels, others)):
            paired = sidecars.paired(candidates, self._rows) if source.reads_labels else {}
            for suffix in sidecars.SUFFIXES:
                if suffix in paired and self._apply_sidecars(suffix, paired[suffix]):
                    used |= paired[suffix].keys()
                    break
            # What is named after one image is no sheet.
            stems = set(map(files.stem, self._rows))
            own = Counter(files.suffix(name) for name in candidates if files.stem(name) in stems)
            shared = [
                n for n in candidates if files.stem(n) not in stems or own[files.suffix(n)] < 2
            ]
            for name in sorted(set(shared) - used, key=lambda name: (not is_metadata(name), name)):
                is_wanted = source.reads_labels or source.splits or is_metadata(name)
                if is_wanted and self._apply_sheet(name):
                    used.add(name)
        if self._unread_split and not any(row.split in HELD_OUT for row in self._rows.values()):
            raise UserError(self._unread_split)
        if (named := source.label_column or source.group_column) and not self._has_named_columns:
            raise UserError(
                f"{self._origin} has no label file with the column {named!r}. "
                "Leave that setting out, or give the path of a manifest."
            )
        return used

    def _apply_sidecars(self, suffix: str, image_of: dict[str, str]) -> bool:
        """A label for each image in a file of its own, as WebDataset keeps them."""
        column, group = self._source.label_column, self._source.group_column
        keys = [column] if column else sidecars.LABEL_KEYS
        is_named = column == suffix[1:]
        label_in: Callable[[bytes], str | None]
        if suffix == ".json" and sidecars.field(self._read(next(iter(image_of))), keys):
            label_in = partial(sidecars.field, names=keys)
        elif suffix == ".cls" and (is_named or not column):
            label_in = label_text
        elif is_named or (not column and self._are_classes_in(suffix, image_of)):
            label_in = partial(_only_class, suffix)
        else:
            return False
        entries = []
        for name, image in image_of.items():
            content = self._read(name)
            own_group = sidecars.field(content, [group]) if group else None
            entries.append(ManifestRow(image, image, label_in(content), None, own_group))
        self._has_named_columns |= suffix == ".json" or is_named
        self._take(f"*{suffix}", entries, "", suffix == ".cls" or bool(column))
        return True

    def _are_classes_in(self, suffix: str, image_of: dict[str, str]) -> bool:
        """Boxes and captions are ordinary in class folders, but not one class each across them."""
        if self._are_folders_confirmed or len(image_of) < 2:
            return False
        names = list(image_of)
        names = random.Random(0).sample(names, min(len(names), _SAMPLED_FILES))
        found = [sidecars.classes_in(self._read(name), suffix) for name in names]
        labels = [min(classes, default=None) for classes in found]
        are_single = all(len(classes) < 2 for classes in found)
        are_classes = are_single and are_categories(labels)
        remedy = (
            f"To label each image that has one class there, set `label_column` to {suffix[1:]}."
        )
        if not self._classes:
            if any(labels) and not are_classes:
                self._pass_over(f"Files such as {names[0]} may hold labels. {remedy}")
            return are_classes
        folders = (self._folder_label[image_of[name]] for name in names)
        pairs = [(f, label) for f, label in zip(folders, labels, strict=True) if f and label]
        # Kinds of a folder's class, or a kind that holds several folders, leave those standing.
        per_folder, per_label = (len({pair[side] for pair in pairs}) for side in (0, 1))
        do_cross = len(set(pairs)) > max(per_folder, per_label) or per_folder == 1 < per_label
        do_agree = 2 * sum(itertools.starmap(same_spelling, pairs)) > len(pairs)
        if are_classes and do_cross and not do_agree:
            raise UserError(
                f"{self._origin}: files such as {names[0]} give the images other classes than "
                f"their folders do. {remedy} {_KEEP_FOLDERS}"
            )
        return False

    def _apply_sheet(self, name: str) -> bool:
        source, is_metadata_file = self._source, is_metadata(name)
        folder = posixpath.dirname(name)
        # Upwards, as from `annotations/` to `images/` beside it.
        while folder and not self._tree.below(folder):
            folder = posixpath.dirname(folder)
        splits = (self._rows[image].split for image in self._tree.below(folder))
        if source.splits and set(splits).isdisjoint((None, *source.splits)):
            return False
        if (opened := self._open(name, folder)) is None:
            return False
        sheet, rows, is_labelled = opened
        if not is_metadata_file:  # whose missing images are reported
            rows = [row for row in rows if row.file in self._folder_label]
        self._has_named_columns = True
        if is_labelled:
            self._take(name, rows, folder, is_metadata_file or bool(source.label_column))
        elif source.reads_labels:
            self._check_other_columns(name, sheet, rows)
        named = split_in(posixpath.basename(name))
        for row in rows:
            own = self._rows.get(row.file) or row._replace(label=None)
            split = self._splits.settle(own, name, row.split or named, is_column=bool(row.split))
            self._rows[row.file] = own._replace(split=split, group=row.group or own.group)
        return is_labelled or is_metadata_file or bool(named) or any(row.split for row in rows)

    def _open(self, name: str, folder: str) -> tuple[Sheet, list[ManifestRow], bool] | None:
        """None for a file that is not about the images. One that is, and is unreadable, stops."""
        place, content = f"{self._origin}/{name}", b""
        try:
            if files.suffix(name) in OPAQUE:
                raise UserError(f"{place} is not CSV or JSON. Save its labels as CSV.")
            content = self._read(name)
            sheet = open_sheet(content, place, self._source, self._tree.matcher(folder))
            if _OUR_OUTPUT.intersection(sheet.header) and not is_metadata(name):
                return None
            if is_legend(sheet, len(self._tree.below(folder))):
                return None
            listed, is_labelled = read_manifest(sheet, self._source, self._tree.matcher(folder))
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
                is_held_out = split_in(posixpath.basename(name)) in HELD_OUT
                few = min(3, len(self._folder_label))
                is_about = is_opaque or self._tree.named_in(content) >= (1 if is_held_out else few)
                if self._are_folders_confirmed or not is_about:
                    return None
                if not (SOUNDS_LIKE_LABELS.search(name.lower()) or speaks_of_labels(content)):
                    if is_held_out:
                        self._unread_split = f"{error} If it lists no split, move it out."
                    self._pass_over(f"{name} may label the images, but cannot be read: {error}")
                    return None
            remedy = _KEEP_FOLDERS if self._classes and not is_metadata(name) else ""
            raise UserError(f"{error} If it has no labels, move it out. {remedy}".strip()) from None

    def _take(self, name: str, entries: list[ManifestRow], folder: str, is_decisive: bool) -> None:
        are_labelled = any(self._folder_label.get(entry.file) for entry in entries)
        if not is_decisive:
            entries = [e for e in entries if not is_metadata(self._labelled_by.get(e.file, ""))]
            if self._are_folders_confirmed or len(self._classes) > 1:
                entries = self._beside_classes(name, entries)
                are_labelled = False
        if is_decisive or are_labelled:
            self.has_replaced_folders = True
            for image in set(self._tree.below(folder)).difference(self._labelled_by):
                self._rows[image] = self._rows[image]._replace(label=None)
        for entry in entries:
            own, other = self._rows.get(entry.file, entry), self._labelled_by.get(entry.file)
            if other and own.label != entry.label and not is_metadata(other):
                raise UserError(
                    f"{self._origin}: {other} labels {entry.file!r} {own.label!r}, and {name} "
                    f"labels it {entry.label!r}. Give the path of the one to use."
                )
            self._labelled_by[entry.file] = name
            self._rows[entry.file] = own._replace(label=entry.label, group=entry.group or own.group)

    def _beside_classes(self, name: str, entries: list[ManifestRow]) -> list[ManifestRow]:
        """The entries for images outside the class folders, if all the others agree with those."""
        pairs = {(self._folder_label[entry.file], entry.label): entry.file for entry in entries}
        if (clash := disagreement(pairs)) and not self._are_folders_confirmed:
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
            is_aligned = len(values) == len(folders) and any(folders) and are_categories(values)
            if is_aligned and not disagreement(zip(folders, values, strict=True)):
                return
            if are_categories(values) and not are_splits(filter(None, values)):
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


def _only_class(suffix: str, content: bytes) -> str | None:
    classes = sidecars.classes_in(content, suffix)
    return classes.pop() if len(classes) == 1 else None


def _joined(folder: str, file: str) -> str:
    return file if "://" in file else posixpath.normpath(posixpath.join(folder, file))
