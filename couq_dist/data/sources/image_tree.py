"""The paths of a folder's images, as a file among them would refer to them."""

import bisect
import posixpath
import re
from collections.abc import Iterable
from functools import cached_property

from couq_dist.data.matching import Matcher
from couq_dist.io import files


class ImageTree:
    def __init__(self, images: Iterable[str]) -> None:
        self._unsorted = images
        self._matchers: dict[str, Matcher] = {}

    def below(self, folder: str) -> list[str]:
        if not folder:
            return self._images
        first, end = (bisect.bisect_left(self._images, folder + mark) for mark in "/0")
        return self._images[first:end]

    def matcher(self, folder: str) -> Matcher:
        """For paths that are written from `folder`."""
        if folder not in self._matchers:
            images = [image[len(folder) :].lstrip("/") for image in self.below(folder)]
            self._matchers[folder] = Matcher(lambda: images)
        return self._matchers[folder]

    def named_in(self, content: bytes) -> int:
        text = content[: 2**24].replace(b"\0", b"").decode(errors="replace")
        return len(self._words.intersection(re.split(r"""[\s,;:|"'<>/\\]+""", text)))

    @cached_property
    def _images(self) -> list[str]:
        return sorted(self._unsorted)

    @cached_property
    def _words(self) -> set[str]:
        """How a text would name the images. Numbers alone could be anything."""
        names = {posixpath.basename(image).split()[-1] for image in self._images}
        return names | {
            stem for stem in map(files.stem, names) if not stem.isdigit() and len(stem) > 2
        }
