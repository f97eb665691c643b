"""Class names as people type them: other spellings of one name, likely typos, and keys."""

import itertools
import re
import unicodedata
from collections.abc import Iterable, Sequence
from difflib import SequenceMatcher

DONT_KNOW = "?"
_WORD_BREAK = re.compile(r"\s+|(?<=\w)[-_]+(?=\w)|(?<=[a-z])(?=[A-Z])")
_WHOLE_NUMBER = re.compile(r"0*(\d+)(?:[.,]0+)?")
_TYPO_SIMILARITY = 0.82  # takes "Forset" for "Forest", but not "house" for "mouse"


def _words(name: str) -> list[str]:
    name = unicodedata.normalize("NFKC", name).strip()
    if number := _WHOLE_NUMBER.fullmatch(name):  # spreadsheets turn 007 into 7, pandas 7 into 7.0
        return [number[1]]
    return [word.casefold() for word in _WORD_BREAK.split(name)]


def _spelling(name: str) -> str:
    """The words run together, but for numbers: "1-2" is not "12"."""
    return re.sub(r"(?<!\d) | (?!\d)", "", " ".join(_words(name)))


def _is_typo(word: str, other: str) -> bool:
    numbered = any(character.isdigit() for character in word + other)
    return not numbered and SequenceMatcher(None, word, other).ratio() >= _TYPO_SIMILARITY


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


def keys_for(names: Sequence[str]) -> list[str]:
    """The digits to type for each class: 1 to 9, 0, then 11 on. A number is its own key."""
    numbers = {name for name in names if name.isascii() and name.isdigit()}
    counted = ("0" if number == 10 else str(number) for number in itertools.count(1))
    free = (key for key in counted if key not in numbers)
    return [name if name in numbers else next(free) for name in names]
