import numpy as np
import pytest

from couq_dist.compute.backend import Backend
from couq_dist.deploy.labelling.interview import Interview, Transcript
from couq_dist.deploy.model import Model
from couq_dist.deploy.space import FeatureSpace
from couq_dist.errors import UserError
from couq_dist.methods import METHODS, resolve

BUDGET = 12


def fitted(blobs, name="propagation"):
    vectors, labels = blobs(["a", "b", "c"], 60, seed=0)
    offered = resolve(name).settings.model_dump()
    cheap = {key: value for key, value in {"hidden": 16, "steps": 5}.items() if key in offered}
    method = resolve(name, cheap)
    return Model.fit(method, vectors, labels.tolist(), FeatureSpace(width=32), 0, Backend())


@pytest.fixture(scope="module")
def model(blobs):
    return fitted(blobs)


@pytest.fixture(scope="module")
def pool(blobs):
    vectors, labels = blobs(list("abcde"), 30, seed=1)
    return vectors, labels.tolist()


def answer_all(interview, truth):
    while interview.questions:
        interview.answer({row: truth[row] for row in interview.questions})
    return interview


@pytest.mark.parametrize("seed", range(3))
def test_slips_undos_and_restarts_leave_no_trace(model, pool, seed):
    vectors, truth = pool
    straight = answer_all(Interview(model, vectors, Transcript(budget=BUDGET)), truth)
    rng = np.random.default_rng(seed)
    interview = Interview(model, vectors, Transcript(budget=BUDGET))
    while interview.questions:
        row, slips = interview.questions[0], 0
        while interview.questions and rng.random() < 0.4:
            interview.answer({interview.questions[0]: [None, "typo", "a"][rng.integers(3)]})
            slips += 1
        if rng.random() < 0.3:
            kept = Transcript.model_validate_json(interview.transcript.model_dump_json())
            interview = Interview(model, vectors, kept)
        for _ in range(slips):
            interview.undo(list(interview.transcript.answers)[-1])
        assert interview.questions[0] == row
        interview.answer({row: truth[row]})
    assert interview.transcript == straight.transcript
    assert interview.finish().to_bytes() == straight.finish().to_bytes()


def test_a_correction_keeps_later_answers_and_costs_no_label(model, pool):
    vectors, truth = pool
    interview = Interview(model, vectors, Transcript(budget=BUDGET))
    first = interview.questions[0]
    answer_all(interview, [*truth[:first], "slip", *truth[first + 1 :]])
    asked = list(interview.transcript.answers)
    interview.answer({first: truth[first]})
    assert not interview.questions
    assert list(interview.transcript.answers) == asked
    assert "slip" not in interview.finish().classes


def test_an_early_answer_can_be_reopened_alone(model, pool):
    vectors, truth = pool
    interview = answer_all(Interview(model, vectors, Transcript(budget=BUDGET)), truth)
    given, learnt = dict(interview.transcript.answers), interview.finish().to_bytes()
    first = next(iter(given))
    interview.undo(first)
    assert (
        interview.questions == Interview(model, vectors, interview.transcript).questions == [first]
    )
    interview.answer({first: truth[first]})
    assert (interview.questions, interview.transcript.answers) == ([], given)
    assert interview.finish().to_bytes() == learnt


def test_the_given_model_is_left_as_it_was(model, pool):
    before = model.to_bytes()
    adapted = answer_all(Interview(model, pool[0], Transcript(budget=BUDGET)), pool[1]).finish()
    assert model.to_bytes() == before != adapted.to_bytes()


@pytest.mark.parametrize(("size", "budget"), [(1, 5), (2, 1), (5, 100), (150, 1)])
def test_tiny_pools_and_budgets(model, pool, size, budget):
    vectors, truth = pool
    interview = answer_all(Interview(model, vectors[:size], Transcript(budget=budget)), truth)
    assert len(interview.transcript.answers) <= min(size, budget)
    assert np.isfinite(interview.finish().novelty(vectors)).all()


def test_finishing_early_learns_from_the_answers_so_far(model, pool):
    vectors, truth = pool
    interview = Interview(model, vectors, Transcript(budget=BUDGET))
    while len(interview.classes) == 3:
        interview.answer({interview.questions[0]: truth[interview.questions[0]]})
    assert len(interview.transcript.answers) < BUDGET
    assert interview.classes[3] in interview.finish().predict(vectors)


@pytest.mark.parametrize("name", METHODS)
def test_every_method_keeps_to_the_budget_or_is_refused(blobs, pool, name):
    model, (vectors, truth) = fitted(blobs, name), pool
    if model.method.settings.upper_bound:
        with pytest.raises(UserError, match="budget of 150"):
            Interview(model, vectors, Transcript(budget=BUDGET))
        return
    interview = answer_all(Interview(model, vectors, Transcript(budget=BUDGET)), truth)
    asked = len(interview.transcript.answers)
    assert 0 < asked <= BUDGET if model.method.uses_budget else asked == 0
    assert np.isfinite(interview.finish().novelty(vectors)).all()


@pytest.mark.parametrize("name", METHODS)
def test_every_method_hears_a_label_that_it_did_not_ask_for(blobs, pool, name):
    model, (vectors, truth) = fitted(blobs, name), pool
    if model.method.settings.upper_bound or not model.method.uses_budget:
        return
    known_only = [label if label in model.classes else None for label in truth]
    interview = answer_all(Interview(model, vectors, Transcript(budget=BUDGET)), known_only)
    unasked = [
        row for row, label in enumerate(truth) if label == "e" and row not in interview.asked
    ]
    interview.answer(dict.fromkeys(unasked[:5], "e"))
    adapted = interview.finish()
    assert adapted.classes[3:] == ("e",)
    assert 3 in adapted.learner.classes


def test_corrections_and_undos_do_not_run_the_learner(model, pool, monkeypatch):
    vectors, truth = pool
    interview = answer_all(Interview(model, vectors, Transcript(budget=BUDGET)), truth)
    monkeypatch.setattr(type(model.learner), "learn_task", lambda *_: pytest.fail("replayed"))
    first = interview.asked[0]
    interview.answer({first: "other"})
    interview.undo(first)
    assert Interview(model, vectors, interview.transcript).questions == [first]
