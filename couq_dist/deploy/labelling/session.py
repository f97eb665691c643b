"""What a person can do on the page: answer, take back, ask for more, and look at the result."""

from collections import deque
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import cached_property

import numpy as np

from couq_dist.compute.backend import Floats, Ints
from couq_dist.deploy.labelling.conclusion import Conclusion
from couq_dist.deploy.labelling.further import novel_and_varied
from couq_dist.deploy.labelling.interview import Interview, Transcript
from couq_dist.deploy.pool import Pool

_HISTORY = 200
_ROWS_SCORED = 2000  # for the questions that replace skips, which must come at once


class Session:
    def __init__(self, interview: Interview, pool: Pool) -> None:
        self.interview, self.pool = interview, pool
        self.turn = 0  # counts changes, so that a tab can say which state it showed
        self._past: deque[Transcript] = deque(maxlen=_HISTORY)
        self._future: list[Transcript] = []
        self._conclusion: Conclusion | None = None
        self._replace_skips()

    @property
    def can_undo(self) -> bool:
        return bool(self._past or self.interview.transcript.answers)

    @property
    def can_redo(self) -> bool:
        return bool(self._future)

    @property
    def conclusion(self) -> Conclusion | None:
        """The result, if it has been worked out for the answers as they are now."""
        answers = self.interview.transcript.answers
        is_current = self._conclusion is not None and self._conclusion.answers == answers
        return self._conclusion if is_current else None

    def conclude(self) -> Conclusion:
        self._conclusion = self.conclusion or Conclusion(self.interview, self.pool)
        return self._conclusion

    def answer(self, rows: Sequence[int], name: str | None) -> None:
        with self._undoable():
            self.interview.answer(dict.fromkeys(rows, name))
            self._replace_skips()

    def ask_more(self, count: int) -> None:
        """Add questions about what the result finds most novel."""
        with self._undoable():
            self.interview.ask_also(self.most_novel(count))

    def most_novel(self, count: int, only_flagged: bool = False) -> list[int]:
        conclusion = self.conclude()
        rows = np.flatnonzero(conclusion.is_novel | (not only_flagged))
        asked = self.interview.asked
        return novel_and_varied(self.pool, rows, conclusion.novelty[rows], asked, count)

    def undo(self) -> None:
        """The last change; before this run's history, the last answer."""
        self._future.append(self._snapshot())
        if self._past:
            self.interview.return_to(self._past.pop())
        else:
            self.interview.undo(next(reversed(self.interview.transcript.answers)))
        self.turn += 1

    def redo(self) -> None:
        self._past.append(self._snapshot())
        self.interview.return_to(self._future.pop())
        self.turn += 1

    @contextmanager
    def _undoable(self) -> Iterator[None]:
        self._past.append(self._snapshot())
        self._future.clear()
        self.turn += 1
        yield

    def _snapshot(self) -> Transcript:
        return self.interview.transcript.model_copy(deep=True)

    def _replace_skips(self) -> None:
        """The learner counts a skip against its budget, and the person must not pay for it."""
        interview = self.interview
        budget, asked = interview.transcript.budget, interview.asked
        if not interview.questions and len(interview.labels) < budget <= len(asked):
            interview.ask_also(novel_and_varied(self.pool, *self._scored, asked, 1))

    @cached_property
    def _scored(self) -> tuple[Ints, Floats]:
        rows = np.random.default_rng(0).permutation(len(self.pool.ids))[:_ROWS_SCORED]
        return rows, self.interview.model.novelty(self.pool.vectors[rows])
