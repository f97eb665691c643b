"""The page's server, over real HTTP."""

import io
import socket
from urllib.parse import urlsplit

import numpy as np
import psutil
import pytest
from PIL import Image
from sklearn.metrics.pairwise import cosine_distances

import couq_dist
from couq_dist.errors import UserError
from couq_dist.io.location import Location


def test_nothing_is_served_or_changed_without_the_token(served):
    state = served.get("state").json()
    root = served.url.rsplit("/", 2)[0]
    for prefix in ("", "/wrong", "/é", urlsplit(served.url).path[:-2]):
        for path in ("", "run", "state", "upcoming", "page.js", state["question"]["image"]):
            assert served.session.get(f"{root}{prefix}/{path}").status_code == 403
        for path in ("answer", "undo", "redo", "more", "suggestions", "result", "finish"):
            move = {"turn": state["turn"], "rows": [state["question"]["row"]], "name": "Forest"}
            assert served.session.post(f"{root}{prefix}/{path}", json=move).status_code == 403
    assert served.get("state").json() == state


def test_it_listens_on_loopback_alone(served):
    port = urlsplit(served.url).port
    sockets = psutil.Process().net_connections()
    assert {s.laddr.ip for s in sockets if s.status == "LISTEN" and s.laddr.port == port} == {
        "127.0.0.1"
    }


def test_it_serves_the_images_that_it_shows_and_no_others(served):
    question = served.get("state").json()["question"]
    shown = [question, *question["neighbours"]]
    ids = list(served.field.truth)
    for sample in shown:
        image = Image.open(io.BytesIO(served.get(sample["image"]).content))
        assert image.getpixel((0, 0))[0] == pytest.approx(ids.index(sample["id"]), abs=1)
    names = {f"images/pool-{row}" for row in range(0, 200, 5)}
    names |= {f"images/{ids[0]}", "images/..%2Fpool.npz", "sheet.html", "none.js", "..%2Fpage.py"}
    for name in names - {sample["image"] for sample in shown}:
        assert served.get(name).status_code == 404


def test_neighbours_are_the_nearest_by_cosine(served):
    question = served.get("state").json()["question"]
    with np.load(served.field.pool) as pool:
        ids, vectors = pool["id"].tolist(), pool["embedding"]
    nearest = np.argsort(cosine_distances(vectors)[ids.index(question["id"])])[1:7]
    assert [sample["id"] for sample in question["neighbours"]] == [ids[row] for row in nearest]


def test_a_stale_or_malformed_move_changes_nothing(served):
    question = served.state["question"]
    move = {"turn": 0, "rows": [question["row"]]}
    for impossible in ("undo", "redo", "finish", "answer"):
        assert served.post(impossible).status_code == 409
    for unseen in (question["row"] + 1, -1, 10**6):
        assert served.post("answer", rows=[unseen], name="Forest").status_code == 409
    assert served.post("answer", **move, name=["Forest"]).status_code == 400
    assert served.post("answer", **move, name="Forest").ok
    assert served.post("answer", **move, name="Pasture").status_code == 409
    assert served.answers == ["Forest"]


def test_only_a_result_of_the_current_answers_is_saved(served):
    served.post("result")
    served.label("Forest")
    assert served.post("finish").status_code == 409


def test_only_named_classes_are_suggested_by_a_model_with_groups(field, serve):
    couq_dist.adapt(field.pool, field.model, 0)
    probabilities = dict(serve(field).state["question"]["probabilities"])
    assert probabilities.keys() == {"Forest", "Sea Lake", "Pasture"}
    assert sum(probabilities.values()) == pytest.approx(1, abs=0.01)


def test_a_failure_to_save_an_answer_ends_the_run_and_is_shown(served, monkeypatch):
    def fail(*_):
        raise OSError("No space left on device")

    monkeypatch.setattr(Location, "write", fail)
    response = served.post("answer", rows=[served.state["question"]["row"]], name="Forest")
    assert (response.status_code, "No space left" in response.text) == (500, True)
    assert isinstance(served.outcome.exception(), OSError)


def test_a_taken_port_is_named(field):
    with socket.create_server(("127.0.0.1", 0)) as taken, pytest.raises(UserError, match="port"):
        couq_dist.adapt(field.pool, field.model, 5, port=taken.getsockname()[1])
