"""Fonts for a figure's text, whatever script its names are in."""

import logging
from collections.abc import Iterable
from contextlib import suppress
from functools import cache
from typing import NamedTuple

from matplotlib import font_manager

log = logging.getLogger(__name__)

_USUAL = "DejaVu Sans"  # comes with matplotlib


class Fonts(NamedTuple):
    families: list[str]  # for each character, matplotlib takes the first that has it
    spelling: dict[int, str]  # for `str.translate`: the characters that none has, as U+732B


def fonts_for(texts: Iterable[str]) -> Fonts:
    wanted = {ord(character) for text in texts for character in text}
    return _covering(frozenset(wanted - _characters(font_manager.findfont(_USUAL))))


@cache
def _covering(missing: frozenset[int]) -> Fonts:
    families = [_USUAL]
    # matplotlib's own list is cached on disk, and lacks the fonts that were installed since.
    for file in sorted(font_manager.findSystemFonts(), key=_preference) if missing else []:
        with suppress(RuntimeError):  # a bitmap font, or a damaged one
            if found := missing & _characters(file):
                font_manager.fontManager.addfont(file)
                families.append(font_manager.get_font(file).family_name)
                missing -= found
    if missing:
        log.warning(
            "No installed font has %r, so figures spell such characters out. Install one that "
            "does, such as Noto Sans CJK.",
            "".join(map(chr, sorted(missing)[:8])),
        )
    return Fonts(families, {point: f"[U+{point:04X}]" for point in missing})


def _preference(file: str) -> tuple[bool, bool, str]:
    name = file.lower()
    return "sans" not in name, "bold" in name, name


def _characters(file: str) -> set[int]:
    return set(font_manager.get_font(file).get_charmap())
