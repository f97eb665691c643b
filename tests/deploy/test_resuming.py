"""An adaptation that is run again: with another pool, with damaged files, or after its end."""

import numpy as np
import pytest

import couq_dist
from couq_dist.deploy.labelling.journal import Journal
from couq_dist.deploy.pool import Pool
from couq_dist.deploy.versions import ModelFolder
from couq_dist.errors import UserError


def without_ids(field, rows):
    """The pool as a table whose ids are its row numbers, and the labels under those."""
    if not hasattr(field, "vectors"):
        field.vectors = couq_dist.load_features(field.pool).vectors
    np.savez(field.pool, embedding=field.vectors[rows])
    names = list(field.truth.values())
    return {str(place): names[row] for place, row in enumerate(rows)}


@pytest.mark.parametrize("rows", [np.delete(range(200), 150), np.roll(range(200), 1)])
def test_a_label_file_is_not_read_once_ids_name_other_samples(field, rows):
    truth = without_ids(field, range(200))
    answered = {id: truth[id] for id in field.adapt({}).ids}
    field.adapt(answered)
    shifted = without_ids(field, rows)
    with pytest.raises(UserError, match="have changed ids"):
        field.adapt(shifted)
    field.adapt(shifted, restart=True)
    [aside] = field.model.glob("set-aside/*/answers.csv")
    kept = [line.split(",") for line in aside.read_text().splitlines()[1:]]
    assert len(kept) == len(answered)
    assert all(shifted[id] == name for id, name in [*kept, *field.answers().items()])


@pytest.mark.parametrize("seed", range(5))
def test_answers_on_the_page_follow_their_samples(field, seed):
    rng, vectors = np.random.default_rng(seed), couq_dist.load_features(field.pool).vectors
    vectors[1:4] = vectors[0]

    def resumed(rows):
        pool = Pool("pool", [str(place) for place in range(len(rows))], vectors[rows])
        return Journal(ModelFolder(field.model), pool, 12, "key", restart=False, by_id=False), pool

    journal, _ = resumed(np.arange(180))
    journal.transcript.rounds, journal.transcript.answers = [[5]], {5: "River"}
    journal.keep()
    rows = rng.permutation(200)[:170]
    journal, pool = resumed(rows)
    assert journal.transcript.answers == {5: "River"}
    assert np.array_equal(journal.pool.vectors, vectors[:180])
    now = dict(zip(pool.ids, pool.vectors, strict=True))
    present = [row for row, id in enumerate(journal.pool.ids) if id in now]
    assert len(present) == np.sum(rows < 180)
    assert len(set(journal.pool.ids)) == 180
    assert all(np.array_equal(now[journal.pool.ids[row]], vectors[row]) for row in present)


def test_a_finished_adaptation_is_repeated_only_on_request(field):
    summary, before = field.adapt(), field.predictions()
    with np.load(field.pool) as pool:
        np.savez(field.folder / "copy.npz", id=pool["id"][::-1], embedding=pool["embedding"][::-1])
    field.pool = field.folder / "copy.npz"
    assert field.adapt() == summary
    assert couq_dist.adapt(field.pool, field.model, 12) == summary  # and no page is served
    assert [row["label"] for row in field.predictions()] == [row["label"] for row in before[::-1]]
    assert isinstance(field.adapt({}, restart=True), couq_dist.Waiting)
    assert field.adapt().version == 3
    assert field.adapt(budget=4).version == 4
    assert field.adapt().version == 3


@pytest.mark.parametrize("file", ["journal.json", "pool.npz"])
@pytest.mark.parametrize("length", [None, 0, 20, -30])
def test_restart_clears_a_damaged_adaptation_and_keeps_its_answers(field, file, length):
    first = field.adapt({}).ids[0]
    field.adapt({first: "Glacier"})
    file = field.model / "adaptation" / file
    file.unlink() if length is None else file.write_bytes(file.read_bytes()[:length])
    with pytest.raises(UserError, match=r"damaged.*--restart"):
        field.adapt()
    assert field.adapt({}, restart=True).labels_used == 0
    [kept] = field.model.glob("set-aside/*/answers.csv")
    assert kept.read_text() == f"id,label\n{first},Glacier\n"


@pytest.mark.parametrize("method", ["propagation", "couq"])
@pytest.mark.parametrize("rounds", [1, 2])
def test_the_budget_is_asked_for_in_the_rounds_allowed(make_field, method, rounds):
    field = make_field(method=method, settings={"head": "kernel"} if method == "couq" else {})
    asked = []
    for _ in range(rounds):
        asked += field.adapt({id: field.truth[id] for id in asked}, 20, rounds=rounds).ids
    assert len(set(asked)) == 20
    assert field.adapt({id: field.truth[id] for id in asked}, 20, rounds=rounds).labels_used == 20
    assert field.accuracy() > 0.9


def test_answers_come_from_the_named_column(field, couq):
    rows = [f"{id},Glacier,{name}\n" for id, name in field.truth.items()]
    (file := field.folder / "checked.csv").write_text("".join(["id,label,verdict\n", *rows]))
    options = ("--budget", 12, "--labels", file, "--label-column", "verdict")
    assert couq("adapt", field.pool, "--model", field.model, *options)[0] == 0
    assert field.answers().items() <= field.truth.items()
