"""One adaptation, as rounds of questions that can be answered, taken back and resumed."""

import copy
from collections.abc import Callable, Iterable, Mapping
from dataclasses import replace

import numpy as np
from pydantic import BaseModel

from couq_dist.deploy.copies import distinct_pool
from couq_dist.deploy.model import Model
from couq_dist.errors import UserError
from couq_dist.io.parquet import Vectors
from couq_dist.methods.parts.labels import SKIP

Answers = Mapping[int, str | None]  # a class name for a row of the pool, or None for "don't know"


class Transcript(BaseModel):
    """All that has to be kept to resume: the learner is rebuilt by replaying it."""

    budget: int
    rounds: list[list[int]] = []
    answers: dict[int, str | None] = {}  # in the order given


class Interview:
    """Drives a copy of `model` through one task on `pool`, and never asks beyond the budget.

    `keep` is called whenever the transcript changes, before the learner does anything slow.
    """

    def __init__(
        self,
        model: Model,
        pool: Vectors,
        transcript: Transcript,
        keep: Callable[[], None] = lambda: None,
    ) -> None:
        if model.method.settings.upper_bound and transcript.budget < len(pool):
            raise UserError(
                f"This {model.method.name} model is an upper bound, which may ask for every label. "
                f"Give it a budget of {len(pool)}, or fit a model with another method."
            )
        self.model = model
        self._distinct, self._places = distinct_pool(pool, model.copy_radius)
        self._pool = pool[self._distinct]
        self.transcript = transcript
        self._keep = keep
        self._replay()

    @property
    def questions(self) -> list[int]:
        """The rows of this round that still need an answer. None are left at the end."""
        rounds, answers = self.transcript.rounds, self.transcript.answers
        this_round = rounds[self._rounds_told] if self._rounds_told < len(rounds) else []
        return [row for row in this_round if row not in answers]

    @property
    def classes(self) -> tuple[str, ...]:
        """The model's classes, then those that the answers have added."""
        named = (name for name in self.transcript.answers.values() if name is not None)
        return tuple(dict.fromkeys([*self.model.classes, *named]))

    def answer(self, answers: Answers) -> None:
        """Answer open questions, or correct earlier answers."""
        given = self.transcript.answers
        corrects = any(given.get(row, name) != name for row, name in answers.items())
        given.update(answers)
        self._keep()
        if corrects:
            self._replay()
        else:
            self._advance()

    def undo(self, row: int) -> None:
        """Take back an answer, so that its question is open again. Later answers stay."""
        rounds, answers = self.transcript.rounds, self.transcript.answers
        del answers[row]
        while row not in rounds[-1] and answers.keys().isdisjoint(rounds[-1]):
            rounds.pop()
        self._keep()
        if any(row in told for told in rounds[: self._rounds_told]):
            self._replay()

    def finish(self) -> Model:
        """The adapted model. Whatever the learner still wants to ask is skipped."""
        while self._learner.in_task:
            self._tell(self._next_rows())
        return replace(self.model, learner=self._learner, classes=tuple(self._codes))

    def _replay(self) -> None:
        self._learner = copy.copy(self.model).learner
        self._learner.begin_task(self._pool, self.transcript.budget)
        self._codes = {name: code for code, name in enumerate(self.model.classes)}
        self._rounds_told = 0
        self._advance()

    def _advance(self) -> None:
        """Run the learner up to its next open question.

        With the budget spent there is none, so the slow last steps wait for `finish`, and the
        last answer is as quick to undo as any other.
        """
        rounds, answers = self.transcript.rounds, self.transcript.answers
        while self._learner.in_task:
            left = self.transcript.budget - sum(map(len, rounds))
            if self._rounds_told == len(rounds):
                if not left:
                    return
                rounds.append(self._next_rows()[:left])
                self._keep()
            elif self._rounds_told == len(rounds) - 1 and not left:
                return
            elif all(row in answers for row in rounds[self._rounds_told]):
                self._tell(self._next_rows())
            else:
                return

    def _next_rows(self) -> list[int]:
        # A recorded round outranks the learner's wish: on other hardware, or after a correction,
        # it may want other rows than those that a person has already answered.
        wanted = self._distinct[self._learner.ask()].tolist()
        recorded = self.transcript.rounds[self._rounds_told :]
        return recorded[0] if recorded else wanted

    def _tell(self, rows: list[int]) -> None:
        labels = self._encode(self.transcript.answers.get(row) for row in rows)
        self._learner.tell(np.array(labels, np.int64), self._places[rows])
        self._rounds_told += 1

    def _encode(self, names: Iterable[str | None]) -> list[int]:
        codes = self._codes
        return [SKIP if name is None else codes.setdefault(name, len(codes)) for name in names]
