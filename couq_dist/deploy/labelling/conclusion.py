"""What the answers so far make of a model, before anything is saved."""

import shlex
from dataclasses import replace

import numpy as np

from couq_dist.deploy.held_out import compare
from couq_dist.deploy.labelling.interview import Interview
from couq_dist.deploy.labelling.sheet import SHEET_COLUMNS, SheetRow, render_sheet
from couq_dist.deploy.labelling.summary import Adapted, Found, held_out_note, members
from couq_dist.deploy.model import Example
from couq_dist.deploy.pool import EXAMPLES, Pool
from couq_dist.deploy.versions import ModelFolder

_KNOWN_PICTURED = 30  # the largest; a thousand classes would make a page of 100 MB
_LABELLED_PICTURED = 3


class Conclusion:
    """The adapted model, and its view of the pool. Later answers do not change it."""

    def __init__(self, interview: Interview, pool: Pool) -> None:
        self._before, self._pool = interview.model, pool
        self.answers = dict(interview.transcript.answers)
        self.budget = interview.transcript.budget
        self.labels_used = len(interview.labels)
        self.ends_early = bool(interview.questions) and self.labels_used < self.budget
        self.labelled = members(self.answers.items())
        model = interview.finish()
        self.model = replace(model, examples={name: self._examples(name) for name in model.classes})

        codes, confidence, self.novelty = model.judge(pool.vectors)
        self.is_novel = self.novelty > model.threshold()
        self.is_novel[list(interview.labels)] = False
        self.predicted: dict[str, list[int]] = {}  # the rows without a label, least sure first
        if model.learner.classifies:
            rows = np.argsort(confidence, kind="stable")
            rows = rows[~np.isin(rows, list(interview.labels))].tolist()
            self.predicted = members((row, model.name_of(codes[row])) for row in rows)
        self.classes = self._count()
        self.held_out = compare(self._before, model)

    def summary(self, folder: ModelFolder, candidate: bool = False) -> Adapted:
        """Of the version that the folder will give it."""
        return Adapted(
            version=folder.next_number,
            classes=self.classes,
            pool_size=len(self._pool.ids),
            labels_used=self.labels_used,
            contact_sheet=folder.of_version(folder.next_number) / "summary.html",
            previous=folder.current,
            budget=self.budget,
            skipped=len(self.answers) - self.labels_used,
            ended_early=self.ends_early,
            still_novel=int(self.is_novel.sum()),
            false_alarm_rate=self.model.false_alarm_rate,
            held_out=self.held_out,
            candidate=candidate,
        )

    def sheet(self, summary: Adapted) -> str:
        """The summary as one self-contained page."""
        model = shlex.quote(str(summary.contact_sheet.absolute().parents[2]))
        advice = (
            f"To make this version current: `couq restore {summary.version} --model {model}`"
            if summary.candidate
            else f"If a row looks wrong, go back: `couq restore {summary.previous} --model {model}`"
        )
        legend = (
            "A row starts with samples that a person labelled, which are marked. The others are "
            "the model's predictions, at even steps from the least sure to the surest."
        )
        pictured = sum(found.is_new for found in self.classes) + _KNOWN_PICTURED
        rows = [self._row(found, place < pictured) for place, found in enumerate(self.classes)]
        notes = [*summary.notes, held_out_note(self.held_out), legend, advice]
        return render_sheet(summary.headline, notes, rows, self._pool)

    def _examples(self, name: str) -> list[Example]:
        """Only samples that a person labelled: a guess would mislead the next person."""
        answered = self._pool.examples(self.labelled.get(name, []))
        examples = [*self._before.examples.get(name, ()), *answered]
        return sorted(examples, key=lambda example: example.jpeg is None)[:EXAMPLES]

    def _count(self) -> list[Found]:
        # Predictions overcount a rare class, which takes a little of every common one.
        counts = self.model.counts(self._pool.vectors) if self.predicted else {}
        classes = []
        for name in self.labelled | self.predicted:
            answers = len(self.labelled.get(name, ()))
            samples = max(answers, round(counts.get(name, 0)))
            classes.append(Found(name, name not in self._before.classes, samples, answers))
        return sorted(classes, key=lambda found: (not found.is_new, -found.samples, found.name))

    def _row(self, found: Found, is_pictured: bool) -> SheetRow:
        labelled, predicted = self.labelled.get(found.name, []), self.predicted.get(found.name, [])
        given = labelled[: max(_LABELLED_PICTURED, SHEET_COLUMNS - len(predicted))]
        count = min(len(predicted), SHEET_COLUMNS - len(given))
        guessed = [predicted[at] for at in np.linspace(0, len(predicted) - 1, count, dtype=int)]
        return SheetRow(
            found.name,
            f"about {found.samples:,} in the pool · {found.answers} labelled",
            given + guessed if is_pictured else [],
            badge="new" if found.is_new else "",
            labelled=given,
            absent=f"Not pictured: only the {_KNOWN_PICTURED} largest old classes are.",
        )
