"""One adaptation, as rounds of questions that can be answered, taken back and resumed."""

from collections.abc import Callable, Iterable, Mapping
from itertools import chain

import numpy as np
from pydantic import BaseModel

from couq_dist.deploy.model import Model
from couq_dist.deploy.reference import GroupNames
from couq_dist.errors import UserError
from couq_dist.io.parquet import Vectors
from couq_dist.methods.learner import Learner
from couq_dist.methods.parts.labels import SKIP

Answers = Mapping[int, str | None]  # a class name for a row of the pool, or None for "don't know"


class Transcript(BaseModel):
    """All that has to be kept to resume: the learner is rebuilt by replaying it."""

    budget: int
    rounds: list[list[int]] = []
    answers: dict[int, str | None] = {}  # in the order given


class Interview:
    """Drives a copy of `model` through one task on `pool`, and never asks beyond the budget.

    The transcript alone says what is open. The learner runs only when a new round or the result
    is needed, so to correct, undo or resume takes no time. `keep` is called whenever the
    transcript changes, before the learner does anything slow.
    """

    def __init__(
        self,
        model: Model,
        pool: Vectors,
        transcript: Transcript,
        keep: Callable[[], None] = lambda: None,
        groups: GroupNames = None,
    ) -> None:
        if model.method.settings.upper_bound and transcript.budget < len(pool):
            raise UserError(
                f"This {model.method.name} model is an upper bound, which may ask for every label. "
                f"Give it a budget of {len(pool)}, or fit a model with another method."
            )
        self.model = model
        self._pool, self._groups = pool, groups
        self._distinct, self._places = model.distinct(pool)
        self.transcript = transcript
        self._keep = keep
        self._learner: Learner | None = None
        self._told: list[dict[int, int]] = []  # each round that it has heard, as labels by row
        self._advance()

    @property
    def asked(self) -> list[int]:
        return list(chain.from_iterable(self.transcript.rounds))

    @property
    def questions(self) -> list[int]:
        """The rows that still need an answer. None are left at the end."""
        return [row for row in self.asked if row not in self.transcript.answers]

    @property
    def labels(self) -> dict[int, str]:
        """The answers but for the skips."""
        return {row: name for row, name in self.transcript.answers.items() if name is not None}

    @property
    def classes(self) -> tuple[str, ...]:
        """The model's classes, then those that the answers have added."""
        labels = self.labels
        added = (labels[row] for row in self.asked if row in labels)
        return tuple(dict.fromkeys([*self.model.classes, *added]))

    def answer(self, answers: Answers) -> None:
        """Answer open questions, correct earlier answers, or label rows that were not asked for."""
        self._append(answers)
        self.transcript.answers.update(answers)
        self._keep()
        self._advance()

    def ask_also(self, rows: Iterable[int]) -> None:
        """Add questions that the learner did not choose, even past the budget."""
        self._append(rows)
        self._keep()

    def undo(self, row: int) -> None:
        """Take back an answer, so that its question is open again. Later answers stay."""
        rounds, answers = self.transcript.rounds, self.transcript.answers
        del answers[row]
        while row not in rounds[-1] and answers.keys().isdisjoint(rounds[-1]):
            rounds.pop()
        self._keep()

    def return_to(self, snapshot: Transcript) -> None:
        """Go back or forward to a deep copy of the transcript, which must not be used again."""
        self.transcript.rounds, self.transcript.answers = snapshot.rounds, snapshot.answers
        self._keep()

    def finish(self) -> Model:
        """The adapted model. Whatever the learner still wants to ask is skipped."""
        learner, self._learner = self._caught_up(), None
        while learner.in_task:
            learner.tell(np.full(len(learner.ask()), SKIP))
        return self.model.adapted(
            learner, self.classes, self._pool, self.transcript.answers, self._groups, self._places
        )

    def _append(self, rows: Iterable[int]) -> None:
        """To the last round with a question: a learner may not listen to the others."""
        asked, rounds = set(self.asked), self.transcript.rounds
        if unasked := [row for row in rows if row not in asked]:
            next(filter(None, reversed(rounds))).extend(unasked)

    def _advance(self) -> None:
        """Record rounds up to one with a question.

        With the budget spent there is none, so the slow last steps wait for `finish`.
        """
        while not self.questions and (left := self.transcript.budget - len(self.asked)) > 0:
            learner = self._caught_up()
            if not learner.in_task:
                return
            self.transcript.rounds.append(self._distinct[learner.ask()][:left].tolist())
            self._keep()

    def _caught_up(self) -> Learner:
        """The learner after the recorded rounds. It starts again if one has changed.

        A recorded round outranks the learner's wish: on other hardware, or after a correction,
        it may want other rows than those that a person has already answered.
        """
        labels, code_of = self.labels, {name: code for code, name in enumerate(self.classes)}
        rounds = [
            {row: code_of[labels[row]] if row in labels else SKIP for row in rows}
            for rows in self.transcript.rounds
        ]
        if self._learner is None or rounds[: len(self._told)] != self._told:
            self._learner, self._told = self.model.fresh_learner(), []
            self._learner.begin_task(self._pool[self._distinct], self.transcript.budget)
        for told in rounds[len(self._told) :]:
            if not self._learner.in_task:
                # It now stops sooner than it did, and must still hear every answer.
                unheard = self.transcript.rounds[len(self._told) :]
                del self.transcript.rounds[len(self._told) :]
                self._append(chain.from_iterable(unheard))
                return self._caught_up()
            self._learner.tell(np.array(list(told.values()), np.int64), self._places[list(told)])
            self._told.append(told)
        return self._learner
