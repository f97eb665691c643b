"""Fewer rounds than the learner would take, for labellers who answer days later."""

import math

from couq_dist.deploy.labelling.interview import Interview, Transcript
from couq_dist.deploy.model import Model
from couq_dist.deploy.pool import Pool


def ask_ahead(model: Model, pool: Pool, transcript: Transcript, rounds: int) -> None:
    """Record the learner's next questions too, until the open ones are a round's share.

    They are those that it would ask if nobody knew the answers to the open ones.
    """
    share = math.ceil(transcript.budget / rounds)
    if not share:
        return
    wanted = min((len(transcript.answers) // share + 1) * share, transcript.budget)
    if sum(map(len, transcript.rounds)) >= wanted:
        return
    rehearsal = Interview(model, pool.vectors, transcript.model_copy(deep=True), groups=pool.groups)
    while sum(map(len, rehearsal.transcript.rounds)) < wanted and rehearsal.questions:
        rehearsal.answer(dict.fromkeys(rehearsal.questions))
    transcript.rounds[:] = rehearsal.transcript.rounds
