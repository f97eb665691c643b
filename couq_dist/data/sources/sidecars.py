"""A file for each image, named after it: a class, boxes or a caption."""

import json
import posixpath
import re
from collections import defaultdict
from collections.abc import Collection, Iterator, Sequence
from contextlib import suppress
from typing import Any
from xml.etree import ElementTree

from couq_dist.data.names import label_text
from couq_dist.data.samples import split_in
from couq_dist.io import columns, files

SUFFIXES = (".cls", ".json", ".xml", ".txt")
LABEL_KEYS = ("cls", *(name for name in columns.LIKELY_LABEL if name != "y"))
_BOX = re.compile(r"(\S+)(\s+[-+\d.eE]+){4,}")
_MOST_WORDS = 3  # of a class's name; more are a caption


def paired(names: Sequence[str], images: Collection[str]) -> dict[str, dict[str, str]]:
    """By suffix, the files that are named after one image, beside it or in another tree."""
    names = [name for name in names if files.suffix(name) in SUFFIXES]
    by_key = defaultdict(list)
    stems = set(map(files.stem, names))
    for image in images:
        if files.stem(image) in stems or posixpath.basename(image) in stems:  # a.json, a.jpg.json
            for key in (image, *_keys(image)):
                by_key[key].append(image)
    found: dict[str, dict[str, str]] = defaultdict(dict)
    for name in names:
        fits = (by_key.get(key, ()) for key in _keys(name))
        if own := next((fit[0] for fit in fits if len(fit) == 1), None):
            found[files.suffix(name)][name] = own
    return found


def _keys(name: str) -> Iterator[object]:
    """From the strictest. Parallel trees may both have a train/1 and a test/1."""
    path = posixpath.splitext(name)[0]
    folder, stem = posixpath.split(path)
    yield from (path, (posixpath.basename(folder), stem), (split_in(folder), stem), (stem,))


def field(content: bytes, names: Sequence[str]) -> str | None:
    """A value at the top of a JSON record."""
    with suppress(ValueError, TypeError, RecursionError):
        record = {**json.loads(content)}
        found = record.get(columns.find_column(list(record), names))
        return None if isinstance(found, list | dict) else label_text(found)
    return None


def classes_in(content: bytes, suffix: str) -> set[str]:
    """What a file calls the image or the objects in it, as VOC, LabelMe and YOLO write that."""
    found: Sequence[object] = ()
    with suppress(ValueError, LookupError, RecursionError, ElementTree.ParseError):
        if suffix == ".json":
            found = list(_in_json(json.loads(content)))
        elif suffix == ".xml":
            root = ElementTree.fromstring(content)
            tag = columns.find_column([element.tag for element in root.iter()], LABEL_KEYS)
            named = root.findall(".//object/name") or (root.iter(tag) if tag else ())
            found = [element.text for element in named]
        else:
            lines = map(str.strip, content.decode("utf-8-sig").splitlines())
            texts = (box[1] if (box := _BOX.fullmatch(line)) else line for line in lines)
            found = [text for text in texts if len(text.split()) <= _MOST_WORDS]
    return set(filter(None, map(label_text, found)))


def _in_json(value: Any, is_label: bool = False) -> Iterator[object]:
    if isinstance(value, dict):
        usual = columns.find_column(list(value), LABEL_KEYS)
        for key in [usual] if usual else value:
            yield from _in_json(value[key], bool(usual) or (is_label and key == "name"))
    elif isinstance(value, list):
        for item in value:
            yield from _in_json(item, is_label)
    elif is_label:
        yield value
