"""What the labelling page shows of an interview, and the images that go with it."""

from collections.abc import Callable
from functools import lru_cache, partial
from typing import Any

import numpy as np

from couq_dist.deploy.labelling.interview import Interview
from couq_dist.deploy.labelling.names import keys_for
from couq_dist.deploy.labelling.summary import members
from couq_dist.deploy.pool import EXAMPLES, THUMBNAIL, Pool

_LARGE = 1280
_NEIGHBOURS = 6

Json = dict[str, Any]


class View:
    def __init__(self, interview: Interview, pool: Pool) -> None:
        self._interview = interview
        self._pool = pool
        self._jpeg = lru_cache(maxsize=256)(pool.jpeg)
        self._turn = 0
        self.update()

    def update(self) -> None:
        """Work out `state`, and `images`: the only ones that the page may fetch, by name."""
        interview, pool = self._interview, self._pool
        answers = interview.transcript.answers
        self._images: dict[str, Callable[[], bytes | None]] = {}
        self._turn += 1
        self.state: Json = {
            "turn": self._turn,
            "pool": pool.name,
            "pool_size": len(pool.ids),
            "budget": interview.transcript.budget,
            "question": self._question(interview.questions[0]) if interview.questions else None,
            "classes": self._classes(),
            "answers": [{**self._sample(row), "name": name} for row, name in answers.items()],
        }
        self.images = self._images  # swapped in whole, since other threads read it

    def prepare_next(self) -> None:
        """Decode the next question's images while the person looks at this one."""
        for row in self._interview.questions[1:2]:
            self._jpeg(row, _LARGE)
            for neighbour in self._pool.neighbours(row, _NEIGHBOURS):
                self._jpeg(neighbour, THUMBNAIL)

    def _question(self, row: int) -> Json:
        model, pool = self._interview.model, self._pool
        answers = self._interview.transcript.answers
        added = [other for other, name in answers.items() if name and name not in model.classes]
        closeness = pool.directions[added] @ pool.directions[row]
        return {
            **self._sample(row, _LARGE),
            "neighbours": [self._sample(other) for other in pool.neighbours(row, _NEIGHBOURS)],
            "likeliest": model.likeliest_class(pool.vectors[row]),
            "nearest_new": answers[added[np.argmax(closeness)]] if added else None,
        }

    def _classes(self) -> list[Json]:
        model, names = self._interview.model, self._interview.classes
        answered = members(self._interview.transcript.answers.items())
        classes = []
        for code, (name, key) in enumerate(zip(names, keys_for(names), strict=True)):
            examples = [
                self._tile(id, f"class-{code}-{place}", partial(bytes, jpeg) if jpeg else None)
                for place, (id, jpeg) in enumerate(model.examples.get(name, ()))
            ]
            examples += [self._sample(row) for row in answered.get(name, [])]
            examples.sort(key=lambda example: example["image"] is None)
            is_new = name not in model.classes
            classes.append(
                {"name": name, "key": key, "is_new": is_new, "examples": examples[:EXAMPLES]}
            )
        return classes

    def _sample(self, row: int, size: int = THUMBNAIL) -> Json:
        load = partial(self._jpeg, row, size) if self._pool.image else None
        return {"row": row, **self._tile(self._pool.ids[row], f"pool-{row}-{size}", load)}

    def _tile(self, id: str, name: str, load: Callable[[], bytes | None] | None) -> Json:
        if load is None:
            return {"id": id, "image": None}
        self._images[name] = load
        return {"id": id, "image": f"images/{name}"}
