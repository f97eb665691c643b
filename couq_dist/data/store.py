"""Embeddings by the content of their images, shared by all data sets and sweeps.

    embeddings/<recipe key>/<name>.parquet   digest, embedding
    unreadable/<recipe key>/<name>.parquet   digest, reason
    recipes/, digests/                       what spares a finished run from torch and from reading
    datasets/                                built-in data sets

Files are written whole and never changed, so any number of writers need no lock, and an
interrupted one loses only what it had not yet written.
"""

import json
import os
from contextlib import suppress
from dataclasses import dataclass
from importlib.metadata import version
from pathlib import Path

from couq_dist.data.backbone import HUB, LOCAL_DIR, REVISION, Backbone, Recipe
from couq_dist.data.decoding import FULL_RANGE
from couq_dist.data.digests import DigestMemo
from couq_dist.data.embedding_cache import EmbeddingCache
from couq_dist.errors import UserError
from couq_dist.io import files
from couq_dist.io.keys import content_key
from couq_dist.io.location import Location, Place, StorageError


def cache_folder() -> Path:
    """Where this user's embeddings and downloads go unless a config says otherwise."""
    caches = Path(os.environ.get("XDG_CACHE_HOME") or "~/.cache")
    return Path(os.environ.get("COUQ_CACHE") or caches / "couq").expanduser().absolute()


@dataclass(frozen=True)
class FeatureStore:
    root: Location

    @classmethod
    def at(cls, place: Place | Location | None) -> "FeatureStore":
        return cls(Location.of(place or cache_folder()))

    @property
    def memo(self) -> DigestMemo:
        return DigestMemo(self.root / "digests")

    def recipe(self, backbone: Backbone) -> Recipe:
        """Only the first call for a backbone imports timm, which takes seconds."""
        weights = self._weights_digest(backbone)
        key = content_key(backbone.name, backbone.image_size, weights, version("timm"), REVISION)
        note = self.root / "recipes" / f"{key}.json"
        with suppress(OSError, ValueError, TypeError):  # absent or damaged
            return Recipe.model_validate({**json.loads(note.read()), "backbone": backbone})
        from couq_dist.data.embedding.models import describe

        recipe = describe(backbone, weights)
        with suppress(StorageError):
            note.write(recipe.model_dump_json(exclude={"backbone"}).encode())
        return recipe

    def _weights_digest(self, backbone: Backbone) -> str | None:
        """None for weights that a name fixes for good, as timm's tags do."""
        if backbone.weights:
            checkpoint = Location.of(backbone.weights)
            return self.memo.of_all(checkpoint.parent, [checkpoint.name])
        if backbone.name.startswith(LOCAL_DIR):
            folder = Location.of(backbone.name.removeprefix(LOCAL_DIR))
        elif backbone.name.startswith(HUB):
            folder = Location.of(_hub_snapshot(backbone.name))
        else:
            return None
        return self.memo.of_all(folder, files.walk(folder))

    def cache(self, recipe: Recipe) -> EmbeddingCache:
        # Without a white level, dark images are refused that the same recipe otherwise reads.
        failures = f"{recipe.key}-16" if recipe.backbone.white_level == FULL_RANGE else recipe.key
        return EmbeddingCache(
            self.root / "embeddings" / recipe.key, self.root / "unreadable" / failures
        )


def _hub_snapshot(name: str) -> str:
    from huggingface_hub import snapshot_download

    repository, _, revision = name.removeprefix(HUB).partition("@")
    try:
        folder = snapshot_download(
            repository, revision=revision or None, allow_patterns=["*.json", "*.safetensors"]
        )
    except Exception as error:  # The hub's errors share no type.
        raise UserError(f"Cannot download the backbone {name!r}: {error}") from None
    if not any(Path(folder).glob("*.safetensors")):
        raise UserError(f"{name!r} has no safetensors file. Download it, and set `weights`.")
    return folder
