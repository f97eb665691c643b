"""What the labelling page shows of a session, as JSON."""

from collections.abc import Sequence
from functools import cache

import numpy as np

from couq_dist.deploy.labelling.conclusion import Conclusion
from couq_dist.deploy.labelling.pictures import Json, Pictures
from couq_dist.deploy.labelling.session import Session
from couq_dist.deploy.labelling.suggestions import Suggester
from couq_dist.deploy.labelling.summary import Found, held_out_note, novelty_note

_NEIGHBOURS = 6
_MEMBERS_SHOWN = 48
_NOVEL_SHOWN = 24


class View:
    def __init__(self, session: Session) -> None:
        self._session, self._pool = session, session.pool
        self._model = model = session.interview.model
        self._neighbours = cache(session.pool.neighbours)
        self.pictures = Pictures(session.pool)
        self.shown: set[int] = set()  # the rows that the page may label
        self._suggester = Suggester(model, session.pool)

    def run(self) -> Json:
        """What no answer changes."""
        classes = [
            {
                "name": name,
                "examples": [
                    self.pictures.example(f"class-{code}-{place}", example)
                    for place, example in enumerate(self._model.examples.get(name, ()))
                ],
            }
            for code, name in enumerate(self._model.classes)
        ]
        return {
            "pool": self._pool.name,
            "poolSize": len(self._pool.ids),
            "budget": self._session.interview.transcript.budget,
            "falseAlarmRate": self._model.false_alarm_rate,
            "classes": classes,
        }

    def state(self) -> Json:
        session = self._session
        answers, questions = session.interview.transcript.answers, session.interview.questions
        return {
            "turn": session.turn,
            "question": self._question(questions[0]) if questions else None,
            "answers": [{**self._sample(row), "name": name} for row, name in answers.items()],
            "canUndo": session.can_undo,
            "canRedo": session.can_redo,
        }

    def probabilities(self, rows: Sequence[int]) -> list[tuple[str, float]]:
        """Of every class, the likeliest first."""
        found = self._suggester.probabilities(rows, self._session.interview.labels)
        return [(name, round(found[name], 3)) for name in sorted(found, key=lambda n: -found[n])]

    def result(self) -> Json:
        conclusion = self._session.conclude()
        novel = self._session.most_novel(_NOVEL_SHOWN, only_flagged=True)
        flagged = int(conclusion.is_novel.sum())
        return {
            "turn": self._session.turn,
            "classes": [self._members(conclusion, f) for f in conclusion.classes if f.is_new],
            "novel": [self._sample(row) for row in novel],
            "novelNote": novelty_note(flagged, len(self._pool.ids), self._model.false_alarm_rate),
            "oldClasses": held_out_note(conclusion.held_out),
        }

    def upcoming(self) -> list[Json]:
        """The next question, if it is known, so that its images load while the person looks."""
        return [self._question(row) for row in self._session.interview.questions[1:2]]

    def _question(self, row: int) -> Json:
        neighbours = self._neighbours(row, _NEIGHBOURS)
        [novelty] = self._model.novelty(self._pool.vectors[[row]])
        known = self._model.calibration.known_novelty
        return {
            **self._sample(row),
            "neighbours": [self.pictures.sample(other) for other in neighbours],
            "probabilities": self.probabilities([row]),
            # The share of the known classes' samples that are less novel.
            "novelty": float(np.mean(known < novelty)) if len(known) else None,
        }

    def _members(self, conclusion: Conclusion, found: Found) -> Json:
        rows = conclusion.predicted.get(found.name, [])[:_MEMBERS_SHOWN]
        return {
            "name": found.name,
            "samples": found.samples,
            "answers": found.answers,
            "leastSure": [self._sample(row) for row in rows],
        }

    def _sample(self, row: int) -> Json:
        self.shown.add(row)
        return self.pictures.sample(row)
