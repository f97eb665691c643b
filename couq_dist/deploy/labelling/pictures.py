"""The pictures that the page may fetch: those that it has been told of, and no others."""

from collections.abc import Callable
from functools import lru_cache
from typing import Any

from couq_dist.deploy.model import Example
from couq_dist.deploy.pool import THUMBNAIL, Pool

_LARGE = 1280

Json = dict[str, Any]


class Pictures:
    def __init__(self, pool: Pool) -> None:
        self._pool = pool
        self._jpeg = lru_cache(maxsize=256)(pool.jpeg)
        self._loaders: dict[str, Callable[[int], bytes | None]] = {}

    def sample(self, row: int) -> Json:
        image = None
        if self._pool.image:
            image = self._offer(f"pool-{row}", lambda size: self._jpeg(row, size))
        return {"row": row, "id": self._pool.ids[row], "image": image}

    def example(self, name: str, example: Example) -> Json:
        image = self._offer(name, lambda _: example.jpeg) if example.jpeg else None
        return {"id": example.id, "image": image}

    def load(self, name: str, large: bool) -> bytes | None:
        loader = self._loaders.get(name)
        return loader(_LARGE if large else THUMBNAIL) if loader else None

    def _offer(self, name: str, loader: Callable[[int], bytes | None]) -> str:
        self._loaders[name] = loader
        return f"images/{name}"
