"""Which of some files a cell of a sheet means, where it does not spell the path out."""

import logging
import posixpath
import re
import unicodedata
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import cache, cached_property
from urllib.parse import unquote

from couq_dist.data.decoding import is_image
from couq_dist.data.samples import split_in
from couq_dist.errors import UserError
from couq_dist.io import columns
from couq_dist.io.csv import Sheet, TextRow, unguarded

logger = logging.getLogger(__name__)

_UPLOAD_PREFIX = re.compile(r"^[0-9a-f]{8}-")  # which labelling tools put before a file's name
_DERIVED = re.compile("mask|thumb|seg|annot", re.IGNORECASE)
_NUMBER = re.compile(r"0*([0-9]+)(\.0)?")
_PADDED = re.compile("0[0-9]+")  # as a file's name may be, and a row's number is not
_SAMPLED_ROWS = 500

PathParts = tuple[str, ...]


def tidy_path(text: str) -> str:
    return text if "://" in text or not text else posixpath.normpath(text.replace("\\", "/"))


class Matcher:
    """Finds cells among `names`, which are listed only if some cell is not `there` as written."""

    def __init__(
        self,
        names: Callable[[], Sequence[str]],
        there: Callable[[Sequence[str]], Iterable[object]] | None = None,
    ) -> None:
        self._names, self._there = cache(names), there

    def knows(self, cell: str) -> bool:
        """Whether a cell looks like an image's path, or could mean one of the names."""
        return bool(cell) and (is_image(cell) or self._count([cell]) > 0)

    def column(self, sheet: Sheet, rows: Sequence[TextRow], usual: Sequence[str]) -> int | None:
        """The first column that mostly names them: those of file names first, then the `usual`."""
        sample = rows[:: len(rows) // _SAMPLED_ROWS + 1]
        found = (columns.find_column(sheet.header, [name]) for name in usual)
        named = [sheet.header.index(name) for name in dict.fromkeys(found) if name is not None]
        cells = {
            place: {unguarded(row.cells[place]) for row in sample} - {""}
            for place in dict.fromkeys([*named, *range(len(sheet.header))])
        }
        has_files = {place: any(map(is_image, cells[place])) for place in cells}
        # Beside a usual column of files, any other has their masks or thumbnails.
        is_settled = any(has_files[place] for place in named)
        others = [p for p in cells if p not in named and not _DERIVED.search(sheet.header[p])]
        ranked = sorted(
            [*named, *([] if is_settled else others)],
            key=lambda p: (not has_files[p], not any(map(_PADDED.fullmatch, cells[p]))),
        )
        counts = {}
        for place in ranked:
            counts[place] = self._count(sorted(cells[place]))
            if 2 * counts[place] > len(sample):
                return place
        likely = [place for place in ranked if place in named or has_files[place]]
        best = max(likely, key=counts.__getitem__, default=None)
        return named[0] if named and not (best is not None and counts[best]) else best

    def resolve(
        self,
        sheet: Sheet,
        rows: Sequence[TextRow],
        column: int,
        hints: Callable[[TextRow], Iterable[str | None]] = lambda row: (),
    ) -> list[str | None]:
        """Each row's name, or None. `hints` are folders or splits, to choose among namesakes.

        A looser rule is tried only while the stricter ones fit under half of the sheet. Otherwise,
        a row whose file is merely missing would take another folder's file of that name.
        """
        cells = [unguarded(row.cells[column]) for row in rows]
        found = self._literal(cells)
        if all(name or not cell for name, cell in zip(found, cells, strict=True)):
            return found
        for level, rule in enumerate((self._same_form, self._same_tail, self._same_name)):
            matched = len(set(found) - {None})
            if level and 2 * matched >= min(len(set(cells)), len(self._names())):
                break
            fits = {n: rule(cells[n]) for n, name in enumerate(found) if not name and cells[n]}
            if rule == self._same_name and 2 * sum(map(bool, fits.values())) < len(fits):
                break  # a few namesakes, by chance
            taken = {name: n for n, name in enumerate(found) if name}
            for n, names in fits.items():
                if not names:
                    continue
                found[n] = name = _only(names, hints(rows[n]), cells[n], sheet.where(rows[n].line))
                other = taken.setdefault(name, n)
                if _parts(cells[other]) != _parts(cells[n]) and level:
                    raise UserError(
                        f"{sheet.where(rows[n].line)}: {cells[n]!r} and {cells[other]!r} could "
                        f"both be {name!r}. Write each path in full."
                    )
            if level and (first := next((n for n in fits if found[n]), None)) is not None:
                logger.warning(f"{sheet.place}: taking {cells[first]!r} for {found[first]!r}, etc.")
        return found

    def _literal(self, cells: Sequence[str]) -> list[str | None]:
        paths = [tidy_path(cell) for cell in cells]
        if self._there is None:
            known = self._known
            pairs = zip(cells, paths, strict=True)
            return [c if c in known else p if p in known else None for c, p in pairs]
        return [p if there else None for p, there in zip(paths, self._there(paths), strict=True)]

    def _count(self, cells: Sequence[str]) -> int:
        found = self._literal(cells)
        if 2 * (literal := sum(map(bool, found))) > len(cells):
            return literal
        pairs = zip(found, cells, strict=True)
        return sum(bool(name or self._same_tail(c) or self._same_name(c)) for name, c in pairs)

    def _same_form(self, cell: str) -> list[str]:
        """But for case, for how accents are composed, and for a URL's escapes."""
        return [name for name, _, _ in self._namesakes(cell) if _form(name) in _forms(cell)]

    def _same_tail(self, cell: str) -> list[str]:
        """One path ends with all of the other, with or without its suffix."""
        shared = {
            name: depth
            for name, given, own in self._namesakes(cell)
            if given[-(depth := min(len(given), len(own))) :] == own[-depth:]
        }
        return _best(shared, cell)

    def _same_name(self, cell: str) -> list[str]:
        """In another folder, unless that is plainly a sibling: another split, or day2 for day1.

        A bare number is any folder's name for a file, so it counts only in an absolute path.
        """
        shared = {}
        for name, given, own in self._namesakes(cell):
            depth = len(posixpath.commonprefix([given[::-1], own[::-1]]))
            if depth == min(len(given), len(own)) or _are_siblings(given[~depth], own[~depth]):
                continue
            if depth > 1 or not given[-1].isdigit() or ":" in given[0] or not given[0]:
                shared[name] = depth
        return _best(shared, cell)

    def _namesakes(self, cell: str) -> Iterator[tuple[str, PathParts, PathParts]]:
        """Names with the cell's stem, each with the parts of the cell's path and of its own."""
        for form in _forms(cell):
            *folders, stem = _parts(form)
            for key in (stem, _UPLOAD_PREFIX.sub("", stem)):
                if found := self._by_stem.get(key):
                    given = (*folders, key)
                    tails = (found.get(given[-2:]), found.get(given[-1:]))
                    near = [*tails[0], *(tails[1] or ())] if folders and tails[0] else None
                    for name in near or (name for names in found.values() for name in names):
                        yield name, given, _parts(name)
                    return

    @cached_property
    def _known(self) -> set[str]:
        return set(self._names())

    @cached_property
    def _by_stem(self) -> dict[str, dict[PathParts, list[str]]]:
        """Within a stem, by the last folder too: a thousand classes may each have a 1.jpg."""
        index: dict[str, dict[PathParts, list[str]]] = defaultdict(lambda: defaultdict(list))
        for name in self._names():
            parts = _parts(name)
            index[parts[-1]][parts[-2:]].append(name)
        return index


def _form(path: str) -> str:
    return unicodedata.normalize("NFC", tidy_path(path.strip())).casefold()


def _forms(cell: str) -> list[str]:
    """As written, and as the path that it holds if it is a link."""
    link = unquote(re.sub(r".*\?d=|\?.*", "", cell)) if "%" in cell or "?" in cell else cell
    return list(dict.fromkeys([_form(cell), _form(link)]))


def _parts(path: str) -> PathParts:
    form = _form(path)
    *folders, stem = (posixpath.splitext(form)[0] if is_image(form) else form).split("/")
    number = _NUMBER.fullmatch(stem)  # Spreadsheets turn 007 into 7, and pandas 7 into 7.0.
    return *folders, number[1] if number else stem


def _best(depths: dict[str, int], cell: str) -> list[str]:
    """The names that share the most folders with a cell, and of those the closest in spelling."""
    suffix = posixpath.splitext(_forms(cell)[-1])[1] or "/"
    stem = posixpath.basename(_forms(cell)[-1]).partition(".")[0]
    ranks = {
        name: (depth, f"/{stem}." in f"/{_form(name)}", name.casefold().endswith(suffix))
        for name, depth in depths.items()
    }
    best = max(ranks.values(), default=None)
    return [name for name, rank in ranks.items() if rank == best]


def _are_siblings(folder: str, other: str) -> bool:
    are_splits = bool(split_in(folder) and split_in(other)) and split_in(folder) != split_in(other)
    return are_splits or re.sub(r"\d+", "", folder) == re.sub(r"\d+", "", other)


def _only(names: list[str], hints: Iterable[str | None], cell: str, place: str) -> str:
    for hint in filter(None, hints if len(names) > 1 else ()):
        names = [name for name in names if _form(hint) in _folders(name)] or names
    if len(names) > 1:
        raise UserError(
            f"{place}: {cell!r} could be {names[0]!r} or {names[1]!r}. Write each path in full."
        )
    return names[0]


def _folders(name: str) -> set[str | None]:
    folders = _parts(name)[:-1]
    return {*folders, *map(split_in, folders)}
