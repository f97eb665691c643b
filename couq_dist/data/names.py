"""One set of rules for class names, whether a folder, a file, an array or a person gives them."""

import logging
import math
import re
import shlex
import unicodedata
from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Mapping
from difflib import SequenceMatcher
from functools import lru_cache
from typing import cast

import numpy as np

from couq_dist.errors import UserError
from couq_dist.io.columns import plain

logger = logging.getLogger(__name__)

DONT_KNOW = "?"

# What programs write for a missing value, exactly so: "Na" is sodium.
_MISSING = {DONT_KNOW, "NA", "N/A", "n/a", "#N/A", "<NA>", "NaN", "nan", "NULL", "null", "\\N"}
_UNLABELLED = re.compile(r"(un|no[nt]?)(label+ed|labels?|annotated|sorted)(images|data)?")
# What one data set means as a class, and the next as the lack of one.
_DOUBTFUL = {
    *(marker.casefold() for marker in _MISSING),
    *("-", "??", "???", "none", "skip", "tbd", "todo", "unknown", "unsure", "#ref!", "#value!"),
    *("unclassified", "uncategorized", "uncategorised", "untagged", "unassigned", "undefined"),
    *("tolabel", "tosort", "topredict", "toclassify"),
}

_WORD_BREAK = re.compile(r"\s+|(?<=\w)[-_]+(?=\w)|(?<=[a-z])(?=[A-Z])")
_LABEL_BREAK = re.compile(r"\s*[|;]\s*|(?<!\d),\s*")
_WHOLE_NUMBER = re.compile(r"(-?)0*(\d+)(?P<decimals>[.,](?!000$)0+)?")  # 1,000 is not 1
_TYPO_SIMILARITY = 0.82  # takes "Forset" for "Forest", but not "house" for "mouse"
_TYPO_RARITY = 10  # among many labels, a slip is at least this much rarer than the name meant


def label_text(value: object) -> str | None:
    """The text of a label, however its file stored it. A blank or NaN is no label."""
    if isinstance(value, float | np.floating):
        if math.isnan(value):
            return None
        value = int(value) if value.is_integer() else value  # as pandas stores them beside a gap
    elif value is None:
        return None
    text = value.decode(errors="backslashreplace") if isinstance(value, bytes) else str(value)
    return unicodedata.normalize("NFC", text).strip() or None  # macOS decomposes folder names


def class_names(
    labels: Iterable[object],
    known: Collection[str] = (),
    origin: str = "The labels",
    confirm: str = "--literal-label {} (`literal_labels`)",
) -> list[str | None]:
    """The class that each label names, or None for one that marks a sample as unlabelled.

    Whatever is not taken as it is written is logged. A label that could be either a class or the
    lack of one is a `UserError`.

    Parameters
    ----------
    labels : text, numbers, None or NaN.
    known : names that are classes however they look. Other spellings of one are read as it.
    origin : how messages name the labels.
    confirm : how messages tell the user to add the name `{}` to `known`.

    Example
    -------
    >>> class_names(["Forest", "forest", "Forest", "NA", 7.0], known=["7"])
    ['Forest', 'Forest', 'Forest', None, '7']
    """
    labels = labels if isinstance(labels, list) else list(labels)
    given = Counter(labels)
    text_of = {label: label_text(label) for label in given}
    counts: Counter[str] = Counter()
    for label, text in text_of.items():
        if text is not None:
            counts[text] += given[label]
    numbers = {number for name in (*counts, *known) if (number := _whole_number(name)) is not None}

    name_of: dict[str | None, str | None] = {None: None}
    spellings, known_spellings = defaultdict(list), _by_spelling(known)
    for text, count in counts.items():
        remedy = confirm.format(shlex.quote(text))
        if text in known:
            name_of[text] = text
        elif len(same := known_spellings.get(_spelling(text), [])) == 1 and not _is_letter(text):
            name_of[text] = same[0]
        elif (is_missing := _is_missing(text, numbers, known)) is None:
            raise UserError(
                f"{origin}: the label {text!r} ({count:,} of {len(labels):,}) may be a class or "
                f"the lack of one. If it is a class, confirm it with {remedy}. If not, leave "
                "those labels blank, or call their folder `unlabelled`."
            )
        elif is_missing:
            name_of[text] = None
            logger.warning(
                f"{origin}: reading {text!r} as no label ({count:,} of {len(labels):,}). "
                f"If it is a class, confirm it with {remedy}."
            )
        elif len(joined := _LABEL_BREAK.split(text)) > 1 and set(joined) <= counts.keys():
            raise UserError(
                f"{origin}: {text!r} lists several classes, and a sample has one. Keep one, or "
                f"confirm that it is a class of its own with {remedy}."
            )
        else:
            spellings[class_key(text)].append(text)
    for alike in spellings.values():
        usual = min(alike, key=lambda text: (_has_decimals(text), -counts[text], text))
        name_of.update(dict.fromkeys(alike, usual))

    if respelt := [(text, name) for text, name in name_of.items() if name and name != text]:
        readings = ", ".join(f"{text!r} as {name!r}" for text, name in respelt[:5])
        logger.warning(
            f"{origin}: reading {readings}{', and more' if len(respelt) > 5 else ''}. "
            f"To keep two spellings apart, confirm each with {confirm.format('NAME')}."
        )
    sizes: Counter[str] = Counter()
    for text, count in counts.items():
        if name := name_of[text]:
            sizes[name] += count
    _warn_of_slips(sizes, known, origin)
    named = {label: name_of[text] for label, text in text_of.items()}
    if all(
        label is name or (type(label) is str and label == name) for label, name in named.items()
    ):
        return cast(list[str | None], labels)  # A copy of ten million would be 80 MB.
    return list(map(named.__getitem__, labels))


def marks_no_label(name: str) -> bool:
    """Whether a name surely marks the lack of a label."""
    return name in _MISSING or bool(_UNLABELLED.fullmatch(plain(name)))


def looks_like_no_label(name: str) -> bool:
    """Whether a name that is not yet a class needs confirming before it becomes one."""
    return _is_missing(name, (), ()) is not False or "\n" in name


def class_key(name: str) -> str:
    """What the spellings of one class have in common."""
    return name if _is_letter(name) else _spelling(name)


def same_spelling(name: str, other: str) -> bool:
    """Whether two names differ only in case, in what joins their words, or as 7 and 7.0 do."""
    return _spelling(name) == _spelling(other)


def near_duplicates(name: str, known: Iterable[str]) -> list[str]:
    """The known names that `name` may be a slip for.

    Names are compared word by word, so that a long common part does not make "defect_type_a" a
    slip for "defect_type_b".
    """
    words = _words(name)

    def is_near(other: str) -> bool:
        others = _words(other)
        if len(words) != len(others):
            letters, other_letters = _spelling(name), _spelling(other)
            return abs(len(letters) - len(other_letters)) <= 1 and _is_typo(letters, other_letters)
        return all(a == b or _is_typo(a, b) for a, b in zip(words, others, strict=True))

    return [other for other in known if same_spelling(name, other) or is_near(other)]


def _is_missing(text: str, numbers: Collection[int], known: Collection[str]) -> bool | None:
    """Whether a label marks the lack of one, or None if that cannot be told."""
    if _whole_number(text) == -1:
        others = set(numbers) - {-1}
        if others == {1} or min(others, default=0) < 0:  # two classes, or a signed scale
            return False
        return None if others == {0, 1} and not {"0", "1"} <= set(known) else True
    if marks_no_label(text):
        return True
    is_doubtful = {text.casefold(), _spelling(text)} & _DOUBTFUL or _UNLABELLED.match(plain(text))
    return None if is_doubtful else False


def _warn_of_slips(counts: Mapping[str, int], known: Collection[str], origin: str) -> None:
    rarest = sorted(counts.keys() - set(known), key=lambda name: (counts[name], name))
    for name in rarest[:20]:  # Comparing all pairs of a thousand names would take seconds.
        common = [other for other, count in counts.items() if count >= _TYPO_RARITY * counts[name]]
        if near := near_duplicates(name, [*known, *common]):
            logger.warning(f"{origin}: {name!r} is a class of its own, yet close to {near[0]!r}.")


def _whole_number(text: str) -> int | None:
    number = _WHOLE_NUMBER.fullmatch(text[:100])
    return int(number[1] + number[2]) if number else None


def _is_letter(text: str) -> bool:
    """A lone letter keeps its case, as in a set of handwritten characters."""
    return len(text) == 1 and text.isalpha()


def _has_decimals(text: str) -> bool:
    return bool((number := _WHOLE_NUMBER.fullmatch(text)) and number["decimals"])


@lru_cache(maxsize=2**14)
def _words(name: str) -> tuple[str, ...]:
    name = unicodedata.normalize("NFKC", name).strip()
    if number := _WHOLE_NUMBER.fullmatch(name):  # spreadsheets turn 007 into 7, pandas 7 into 7.0
        return (number[1] + number[2],)
    return tuple(word.casefold() for word in _WORD_BREAK.split(name))


@lru_cache(maxsize=2**14)
def _spelling(name: str) -> str:
    """The words run together, but for numbers: "1-2" is not "12"."""
    return re.sub(r"(?<!\d) | (?!\d)", "", " ".join(_words(name)))


def _by_spelling(names: Iterable[str]) -> dict[str, list[str]]:
    found = defaultdict(list)
    for name in dict.fromkeys(names):
        found[_spelling(name)].append(name)
    return found


def _is_typo(word: str, other: str) -> bool:
    numbered = any(character.isdigit() for character in word + other)
    return not numbered and SequenceMatcher(None, word, other).ratio() >= _TYPO_SIMILARITY
