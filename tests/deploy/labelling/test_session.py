"""A person's moves and what comes of them, without the page."""

import numpy as np
import pyarrow.parquet as pq
import pytest

from couq_dist.compute.backend import Backend
from couq_dist.deploy.labelling.interview import Interview, Transcript
from couq_dist.deploy.labelling.session import Session
from couq_dist.deploy.labelling.view import View
from couq_dist.deploy.model import Model
from couq_dist.deploy.pool import Pool
from couq_dist.deploy.space import FeatureSpace
from couq_dist.deploy.versions import ModelFolder
from couq_dist.methods import resolve

BUDGET = 8


def begin(known, pool, budget=BUDGET, method="propagation", **settings):
    """A session on a pool whose ids are its true labels."""
    (vectors, names), space = known, FeatureSpace(width=known[0].shape[1])
    model = Model.fit(resolve(method, settings), vectors, names.tolist(), space, 0, Backend())
    pool = Pool("pool", pool[1].tolist(), pool[0])
    return Session(Interview(model, pool.vectors, Transcript(budget=budget)), pool)


def answer_all(session, name=None):
    while questions := session.interview.questions:
        session.answer(questions[:1], (name or session.pool.ids.__getitem__)(questions[0]))


def resumed(session):
    interview = session.interview
    kept = Transcript.model_validate_json(interview.transcript.model_dump_json())
    return Session(Interview(interview.model, session.pool.vectors, kept), session.pool)


@pytest.fixture
def session(blobs):
    return begin(blobs(list("abc"), 60, seed=0), blobs(list("abcde"), 30, seed=1))


def test_skips_cost_no_label_and_their_replacements_find_the_new_classes(session):
    for _ in range(BUDGET + 2):
        session.answer(session.interview.questions[:1], None)
    session = resumed(session)
    answer_all(session)
    conclusion = session.conclude()
    assert (conclusion.labels_used, conclusion.ends_early) == (BUDGET, False)
    assert conclusion.model.predict(session.pool.vectors) == session.pool.ids


@pytest.mark.parametrize("method", ["couq", "dfm", "nearest_mean"])
def test_other_methods_give_a_result_that_can_be_added_to(blobs, field, method):
    cheap = {"hidden": 16, "steps": 5} if method == "couq" else {}
    known, pool = blobs(list("abc"), 60, seed=0), blobs(list("abcd"), 30, seed=1)
    session = begin(known, pool, method=method, **cheap)
    if session.interview.questions:
        answer_all(session)
        used = session.conclude().labels_used
        session.ask_more(2)
        answer_all(session)
        assert session.conclude().labels_used == used + 2
        assert [found["name"] for found in View(session).result()["classes"]] == ["d"]
    conclusion = session.conclude()
    assert "Version 2" in conclusion.sheet(conclusion.summary(ModelFolder(field.model)))


def test_skipping_ends_with_the_pool(blobs):
    session = begin(blobs(list("ab"), 40, seed=0), blobs(list("abc"), 4, seed=1))
    answer_all(session, lambda row: None)
    assert sorted(session.interview.asked) == list(range(12))


@pytest.mark.parametrize("seed", range(3))
def test_undo_and_redo_retrace_any_moves(session, seed):
    rng, states = np.random.default_rng(seed), []
    for _ in range(14):
        interview = session.interview
        states.append(interview.transcript.model_dump_json())
        rows = interview.questions[:1] if rng.random() < 0.7 else []
        rows = rows or rng.choice(150, 3, replace=False).tolist()
        session.answer(rows, [None, "a", "d", "e"][rng.integers(4)])
    states.append(session.interview.transcript.model_dump_json())
    straight = resumed(session).conclude().model.to_bytes()
    for move, expected in ((session.undo, states[-2::-1]), (session.redo, states[1:])):
        for state in expected:
            move()
            assert session.interview.transcript.model_dump_json() == state
    assert session.conclude().model.to_bytes() == straight


def test_answers_from_before_a_restart_can_be_undone_and_redone(session):
    answer_all(session)
    given, session = session.interview.transcript, resumed(session)
    while session.can_undo:
        session.undo()
    assert session.interview.questions == given.rounds[0]
    while session.can_redo:
        session.redo()
    assert session.interview.transcript == given


def test_a_sheet_runs_from_the_least_sure_to_the_surest_and_explains_empty_rows(blobs, field):
    names = [f"class {number}" for number in range(32)]
    session = begin(blobs(names, 10, seed=0), blobs([*names, "new"], 20, seed=1))
    answer_all(session)
    conclusion = session.conclude()
    session.pool.ids[:] = [f"row {row}" for row in range(len(session.pool.ids))]
    sheet = conclusion.sheet(conclusion.summary(ModelFolder(field.model)))
    assert sheet.count("Not pictured") == 2

    first_row = sheet.split("<section>")[1]
    shown = [int(part.split("<")[0]) for part in first_row.split(">row ")[1:]]
    guesses = [row for row in shown if row not in conclusion.labelled["new"]]
    assert first_row.count('class="mark"') == len(shown) - len(guesses) > 0
    confidence = conclusion.model.judge(session.pool.vectors).confidence
    assert np.all(np.diff(confidence[guesses]) >= 0)
    members = confidence[conclusion.predicted["new"]]
    assert confidence[guesses][[0, -1]].tolist() == [members.min(), members.max()]


def test_the_suggestions_hold_the_right_one_of_a_hundred_real_classes(shared_data):
    table = pq.read_table(shared_data / "cifar100.vit_s16_dino.parquet")
    vectors = np.stack(table["embedding"].to_numpy()).astype(np.float32)
    names = np.array(table["fine_label"].to_pylist())
    known, pool, _ = np.split(np.random.default_rng(100).permutation(len(names)), [10_000, 15_000])
    session = begin((vectors[known], names[known]), (vectors[pool], names[pool]), budget=400)
    view, places, model_hits, model = View(session), [], [], session.interview.model
    while rows := session.interview.questions:
        truths = {row: session.pool.ids[row] for row in rows}
        for row, truth in truths.items():
            places.append(list(dict(view.probabilities([row]))).index(truth))
            own = np.argsort(-model.probabilities(session.pool.vectors[[row]])[0])
            model_hits.append(model.classes.index(truth) in own[:5])
        session.interview.answer(truths)
    assert np.mean(np.less(places, 10)) >= 0.9  # the cards and the runners-up
    assert np.mean(np.less(places, 5)) > np.mean(model_hits)
