"""What the folders above an image say of it: which only wrap, which are splits, which classes."""

import logging
import posixpath
import re
import shlex
import string
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple

from couq_dist.data.names import class_key, label_text, marks_no_label
from couq_dist.data.samples import SPLITS, are_splits, split_in
from couq_dist.data.source import Source
from couq_dist.io.columns import plain, words

logger = logging.getLogger(__name__)

# Beside other folders, the first kind needs confirming as a class. Alone, neither kind is one.
_CONTAINERS = {"images", "image", "imgs", "img", "jpegimages", "data", "dataset", "annotations"}
_CONTAINERS |= {"thumbnails", "thumbs", "groundtruth", "gt", "masks", "labels", "pred", "dcim"}
_CONTAINERS |= {"predictions", "labeled", "labelled", "annotated", "sorted"}
_WRAPPERS = _CONTAINERS | {"photos", "pictures", "pics", "files", "frames", "all", "raw"}
# With a number, these name a portion of a set. Other words, as in grade1, may name a class.
_PORTIONS = {"part", "subset", "split", "fold", "batch", "shard", "chunk"}
# These may, but not where each holds the same folders.
_OCCASIONS = {"set", "site", "scene", "session", "run", "round", "day", "week", "cam", "camera"}
_OCCASIONS |= {"video", "clip", "seq"}
_DATE = re.compile(r"(19|20)\d\d[-_.]\d\d[-_.]\d\d")
_CAMERA_FOLDER = re.compile(r"1\d\d[A-Z_][A-Z\d_]{4}")  # as the DCF standard has it: 100CANON
_NEGATIONS = ("no", "non", "not", "in", "un", "without")


class Placement(NamedTuple):
    label: str | None
    split: str | None


@dataclass
class _Folder:
    name: str
    path: str
    folders: dict[str, "_Folder"] = field(default_factory=dict)
    own: int = 0  # images directly in it

    def paths(self) -> Iterator[str]:
        if self.own:
            yield self.path
        for folder in self.folders.values():
            yield from folder.paths()

    @cached_property
    def size(self) -> int:
        return self.own + sum(folder.size for folder in self.folders.values())

    @cached_property
    def labelled(self) -> list["_Folder"]:
        return [folder for folder in self.folders.values() if not marks_no_label(folder.name)]

    @cached_property
    def negated(self) -> set[str]:
        """The folders in it that have an opposite, as `valid` has `invalid`, and so are classes."""
        name_of = {plain(folder.name): folder.name for folder in self.labelled}
        pairs = ((name, no + name) for name in name_of for no in _NEGATIONS if no + name in name_of)
        return {name_of[name] for pair in pairs for name in pair}

    @cached_property
    def of_camera(self) -> set[str]:
        """The folders in it that a camera made. `100_EURO` beside `50_EURO` is none."""
        numbered = {name for name in self.folders if name[0].isdigit()}
        return numbered if all(map(_CAMERA_FOLDER.fullmatch, numbered)) else set()


class Layout:
    """`placements` has each folder that holds images, but for strays that are left out.

    `doubt` is why the labels cannot be trusted, and `notice` what to say of them if they are used.
    """

    def __init__(self, folders: Mapping[str, int], source: Source, origin: str) -> None:
        self._source, self._origin = source, origin
        self._confirmed = source.confirmed_classes
        self.placements: dict[str, Placement] = {}
        self.doubt = self.notice = self.why_unlabelled = ""
        top = _Folder("", "")
        for path, count in folders.items():
            folder = top
            for name in filter(None, path.split("/")):
                below = f"{folder.path}/{name}".lstrip("/")
                folder = folder.folders.setdefault(name, _Folder(name, below))
            folder.own = count
            self.placements[path] = Placement(None, None)

        is_split = posixpath.basename(origin).lower() in SPLITS  # as in `train/good`
        may_hold_one_class = source.may_hold_one_class or is_split
        while (lone := self._lone(top)) and _class_of(lone).lower() not in SPLITS:
            if not lone.folders and may_hold_one_class and not _wraps(lone):
                break
            top = lone
        if top.name and not top.folders:
            self.why_unlabelled = (
                f"A lone folder such as {top.name!r} is no class, unless you confirm it with "
                f"{_confirmation(top.name)}. Put the images in a folder for each class."
            )
        pair = _one_class_in_two_splits(top)
        are_classes = any(map(self._is_confirmed, pair))
        if not are_classes and (splits := self._splits(top)):
            self._read_splits(top, splits)
        else:
            self._read_classes(top, None)
        if pair and not are_classes:
            self.doubt = (
                f"{origin}: {pair[0].name!r} and {pair[1].name!r} look like two splits of one "
                "class. Lay them out as <split>/<class>, or confirm that they are classes with "
                f"{_confirmation(pair[0].name)}."
            )

    def _is_confirmed(self, folder: _Folder) -> bool:
        return _class_of(folder) in self._confirmed

    def _lone(self, folder: _Folder) -> _Folder | None:
        """The only folder in this one, unless it is confirmed as a class."""
        inner = list(folder.folders.values())
        if len(folder.labelled) == 1 and folder.labelled[0].folders:
            inner = folder.labelled
        return inner[0] if len(inner) == 1 and not self._is_confirmed(inner[0]) else None

    def _inside(self, folder: _Folder) -> _Folder:
        """Past the likes of `train/images` and `seg_train/seg_train`."""
        lone = self._lone(folder)
        is_repeat = lone and split_in(lone.name) and split_in(lone.name) == split_in(folder.name)
        if lone and (_wraps(lone) or is_repeat or lone.name == folder.name):
            return self._inside(lone)
        return folder

    def _splits(self, top: _Folder) -> dict[str, str]:
        """The top folders that are splits, or none if they are classes: a train is a class too."""
        tops = [f for f in top.labelled if not self._is_confirmed(f) and f.name not in top.negated]
        if (shared := _shared_names(tops)) and are_splits(shared):  # bullet_train/test
            return {}
        exact = {f.name: SPLITS[key] for f in tops if (key := _class_of(f).lower()) in SPLITS}
        found = dict(exact)
        for folder in sorted(tops, key=lambda folder: len(folder.name)):  # train before train_masks
            if (split := split_in(folder.name)) and split not in found.values():
                found[folder.name] = split
        nested = [name for name in found if self._inside(top.folders[name]).folders]
        are_several = len(found) > 1 and (2 * len(found) >= len(top.labelled) or nested == [*found])
        if are_several or (nested and _shared_names(map(self._inside, tops))):
            return found
        is_alone = len(exact) == len(top.labelled)
        return exact if is_alone or len(exact) > 1 or exact.keys() & nested else {}

    def _read_splits(self, top: _Folder, splits: dict[str, str]) -> None:
        wanted = self._source.splits
        insides = {name: self._inside(top.folders[name]) for name in splits}
        classes = {n for inside in insides.values() if inside.labelled[1:] for n in inside.folders}
        for name, split in splits.items():
            self.placements.update(dict.fromkeys(top.folders[name].paths(), Placement(None, split)))
            lone = self._lone(inside := insides[name])
            if lone and _is_sorted(lone) and lone.name not in classes:  # train/PetImages/cat
                inside = lone
            if not wanted or split in wanted:
                self._read_classes(inside, split)
        strays = [folder for folder in top.labelled if folder.name not in splits]
        if not strays or wanted:
            return
        are_sure = len(splits) > 1 and any(inside.folders for inside in insides.values())
        sorted_strays = [stray for stray in strays if self._inside(stray).folders]
        if not are_sure or sorted_strays:
            stray, split = (sorted_strays or strays)[0].name, next(iter(splits))
            self.doubt = (
                f"{self._origin}: {split!r} looks like a split, but {stray!r} beside it is not "
                "train, validation or test. Choose splits with --split (`splits`), or move that "
                f"folder out. If they are all classes, confirm it with {_confirmation(split)}."
            )
        if are_sure and not self._source.reads_labels:
            for stray_folder in sorted_strays:
                logger.warning(
                    f"{self._origin}: leaving out {stray_folder.name!r}, which is no split. "
                    "To read it, give its own path."
                )
                for path in stray_folder.paths():
                    del self.placements[path]

    def _read_classes(self, parent: _Folder, split: str | None) -> None:
        classes = parent.labelled
        if self._are_parts(classes):
            for part in classes:
                self._read_classes(self._inside(part), split)
            return
        for folder in parent.folders.values():
            label = _class_of(folder)
            self.placements.update(dict.fromkeys(folder.paths(), Placement(label, split)))
            inner = {f: SPLITS.get(f.lower()) for f in folder.folders}
            if inner and all(inner.values()) and not split:
                for name, own in inner.items():
                    paths = folder.folders[name].paths()
                    self.placements.update(dict.fromkeys(paths, Placement(label, own)))
            elif self._inside(folder).folders:
                self.notice = (
                    f"{self._origin}: images in nested folders take the outer one's name, so "
                    f"those in {[*folder.paths()][-1]!r} are labelled {label!r}."
                )
        odd = [folder for folder in parent.folders.values() if _is_container(folder, parent)]
        if odd and not self._source.classes and not any(map(self._is_confirmed, odd)):
            self.doubt = (
                f"{self._origin}: {odd[0].path!r} does not look like a class. Give the path of the "
                "folder that holds the classes, or confirm it with "
                f"{_confirmation(_class_of(odd[0]))}."
            )
        self._check_spellings(classes)

    def _check_spellings(self, classes: list[_Folder]) -> None:
        """Side by side, two may be meant: ImageNet's Cardigan is a dog, and its cardigan is not."""
        largest = {class_key(_class_of(f)): f for f in sorted(classes, key=lambda f: f.size)}
        confirmed = set(map(class_key, self._confirmed))
        for folder in classes:
            usual = largest[key := class_key(_class_of(folder))]
            is_slip = 2 * folder.size <= usual.size
            if _class_of(usual) != _class_of(folder) and not is_slip and key not in confirmed:
                self.doubt = (
                    f"{self._origin}: {usual.path!r} and {folder.path!r} may be one class or two. "
                    f"Join them with {_confirmation(_class_of(usual))}, or confirm both to keep "
                    "them apart."
                )

    def _are_parts(self, folders: list[_Folder]) -> bool:
        """Whether folders that hold the same names are parts of a set, and those its classes."""
        shared = _shared_names(map(self._inside, folders))
        if not shared or are_splits(shared):
            return False
        outer = [folder.name for folder in folders]
        is_inner, is_outer = (
            bool(self._confirmed & {*map(label_text, n)}) for n in (shared, outer)
        )
        if is_inner == is_outer:
            is_inner, is_outer = _are_portions(outer), _are_portions(shared)
        if is_inner != is_outer:
            return is_inner
        self.doubt = (
            f"{self._origin}: {outer[0]!r} and {outer[1]!r} hold the same folders, such as "
            f"{shared[0]!r}, so either kind could be the classes. Name one class with "
            "--literal-label (`literal_labels`), or call the outer folders train and test."
        )
        return False


def _class_of(folder: _Folder) -> str:
    """A partitioned data set's `label=cat` is cat."""
    return label_text(re.sub(r"^(label|class|category|split)=", "", folder.name)) or folder.name


def _is_container(folder: _Folder, parent: _Folder) -> bool:
    """By its name, by the splits or the classes in it, or as it sorts nearly all of the images."""
    has_siblings = sum(n in parent.folders and n != folder.name for n in folder.folders) > 1
    if has_siblings or _holds_splits(folder) or folder.name in parent.of_camera:
        return True
    if folder.name in parent.negated:
        return False
    is_nearly_all = folder.size >= 0.8 * parent.size and not all(map(_is_sorted, parent.labelled))
    sounds_so = not _CONTAINERS.isdisjoint(words(folder.name))
    return _is_no_class_name(folder.name) or (_is_sorted(folder) and (is_nearly_all or sounds_so))


def _is_no_class_name(name: str) -> bool:
    """Such as `masks`, `train_images`, `images_001`, `batch2`, `test` or a date."""
    rest = _less_splits(name)
    stem = rest.rstrip(string.digits)
    is_held_out = not rest and split_in(name) in ("validation", "test")  # A train is a class.
    is_portion = (stem != rest and stem in _PORTIONS) or bool(_DATE.fullmatch(name))
    return stem in _CONTAINERS or is_held_out or is_portion


def _holds_splits(folder: _Folder) -> bool:
    inner = folder.labelled
    is_here = any(split_in(split.name) and split.folders for split in inner)
    return is_here or (len(inner) == 1 and _holds_splits(inner[0]))


def _is_sorted(folder: _Folder) -> bool:
    """Whether it holds several folders that could be classes."""
    names = [*folder.folders]
    return len(folder.labelled) > 1 and not (_are_numbered(names) or all(map(split_in, names)))


def _one_class_in_two_splits(top: _Folder) -> list[_Folder]:
    """Such as train_cat and test_cat, where there is also a train_dog."""
    by_class = defaultdict(list)
    for folder in top.labelled:
        if not folder.folders and split_in(folder.name):
            by_class[_less_splits(folder.name)].append(folder)
    pairs = [own for name, own in by_class.items() if len(own) > 1 and name not in _WRAPPERS]
    return pairs[0] if len(pairs) > 1 else []


def _less_splits(name: str) -> str:
    return "".join(word for word in words(name) if word not in SPLITS)


def _wraps(folder: _Folder) -> bool:
    return plain(folder.name) in _WRAPPERS


def _shared_names(folders: Iterable[_Folder]) -> list[str]:
    """The names that recur within these folders, if those are most of the names there."""
    names = [inner.name for folder in folders for inner in folder.labelled]
    counts = Counter(map(plain, names))
    shared = list({plain(name): name for name in names if counts[plain(name)] > 1}.values())
    return shared if len(shared) > 1 and 2 * len(shared) >= len(counts) else []


def _are_numbered(names: list[str]) -> bool:
    """Such as day1 and day2, or dates. Bare numbers are as likely to be classes."""
    patterns = {re.sub(r"\d+", "#", name) for name in names}
    return len(patterns) == 1 and patterns != {"#"}


def _are_portions(names: list[str]) -> bool:
    letters = [word for word in words(names[0]) if not word.isdecimal()]
    is_portion = not letters or letters[-1] in _PORTIONS | _OCCASIONS
    return (is_portion and _are_numbered(names)) or all(map(_CAMERA_FOLDER.fullmatch, names))


def _confirmation(name: str) -> str:
    return f"--literal-label {shlex.quote(name)} (`literal_labels`)"
