import json
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from math import inf, nan

import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from couq_dist.errors import UserError
from couq_dist.io.formats import RESULTS
from couq_dist.results.run import Results
from couq_dist.results.store import ResultStore
from tests.synthetic import flat


def test_records_come_back_as_written(make, tmp_path):
    cell = make.cell()
    tasks, iterations = make.records(cell)
    store = ResultStore(tmp_path)
    store.begin("run", {}, [cell])
    row = store.write_done(cell, tasks, iterations)
    assert store.rows() == [row]
    assert row["auroc"] == pytest.approx((tasks[1].auroc + tasks[2].auroc) / 2)
    assert (row["accuracy"], row["labels_used"]) == (tasks[2].accuracy, 20)
    for level, written in (("tasks", tasks), ("iterations", iterations)):
        for found, record in zip(store.rows(level), written, strict=True):
            assert found.items() >= (flat(record) | {"method": "couq", "seed": 0}).items()


def test_only_a_success_is_finished_and_it_outranks_a_failure(make, tmp_path):
    done, failed, pending = cells = make.grid()
    store = make.run(tmp_path, cells, [pending], [failed], error="no file b\udcff.png")
    assert [row["status"] for row in store.rows()] == ["done", "failed", "pending"]
    assert store.rows()[1]["error"] == r"no file b\udcff.png"
    assert store.finished() == {done.key}
    store.write_done(failed, *make.records(failed))
    store.write_failed(done, "a second sweep ran out of memory")
    assert [(row["status"], row["error"]) for row in store.rows()[:2]] == [("done", None)] * 2


def test_a_stale_trial_is_never_shown_but_counts_again_if_the_change_is_undone(make, tmp_path):
    cell = make.cell()
    store = make.run(tmp_path, [cell])
    store.end()
    before = store.rows()
    store.begin("run", {}, [replace(cell, key="a setting changed")])
    assert [(row["status"], row["auroc"]) for row in store.rows()] == [("pending", None)]
    assert store.rows("tasks") == store.rows("iterations") == []
    assert not list(tmp_path.glob("*.parquet"))
    store.begin("run", {}, [cell])
    assert store.rows() == before


def test_two_labels_may_share_one_trial(make, tmp_path):
    cell = make.cell()
    store = make.run(tmp_path, [cell])
    store.begin("run", {}, [cell, replace(cell, method="alias")])
    first, second = store.rows()
    assert second == first | {"method": "alias"}
    assert set(Results(tmp_path, method="alias").tasks().method) == {"alias"}


def test_flat_tables_follow_a_retry_and_carry_the_config(make, tmp_path):
    cells = make.grid()
    make.run(tmp_path, cells, failed=cells[:1]).end()
    make.run(tmp_path, cells).end()
    results = Results(tmp_path)
    for level in ("trials", "tasks", "iterations"):
        file = tmp_path / f"{level}.parquet"
        pd.testing.assert_frame_equal(pd.read_parquet(file), getattr(results, level)())
        notes = json.loads(pq.read_schema(file).metadata[b"couq_dist"])
        assert (notes["format"], notes["config"]) == (RESULTS.version, {"name": "made up"})
        assert notes["versions"]["pyarrow"] == pa.__version__


def test_a_reader_sees_only_whole_trials_while_a_sweep_writes(make, tmp_path):
    cells = make.grid(seed=range(40))
    make.run(tmp_path, cells, pending=cells)
    with ThreadPoolExecutor(1) as pool:
        writing, was_done = pool.submit(make.run, tmp_path, cells), False
        while not was_done:
            was_done = writing.done()
            _, rows = Results(tmp_path).snapshot(["tasks"])
            done = sum(row["status"] == "done" for row in rows["trials"])
            assert len(rows["tasks"]) == 3 * done
    assert done == 40


def test_numbers_that_json_lacks_become_null(make, tmp_path):
    cell = make.cell()
    tasks, iterations = make.records(cell)
    tasks[1] = replace(tasks[1], measures={"auroc": nan})
    iterations[0] = replace(iterations[0], threshold=inf, old_scores=[0, 1, 2, 3, inf])
    store = make.run(tmp_path, [cell], pending=[cell])
    assert store.write_done(cell, tasks, iterations)["auroc"] == tasks[2].auroc
    first = store.rows("iterations")[0]
    assert (first["threshold"], first["old_scores"]) == (None, None)


def test_a_newer_format_is_refused_and_left_alone(make, tmp_path):
    store = make.run(tmp_path, [make.cell()])
    (file,) = (tmp_path / "store").iterdir()
    newer = json.dumps({"format": RESULTS.version + 1})
    pq.write_table(pq.read_table(file).replace_schema_metadata({"couq_dist": newer}), file)
    with pytest.raises(UserError, match=f"{file.name} has result format.*Upgrade"):
        store.rows()
    (tmp_path / "run.json").write_text(newer)
    with pytest.raises(UserError, match="Upgrade"):
        store.begin("run", {}, [])
    assert (tmp_path / "run.json").read_text() == newer


@pytest.mark.parametrize("pattern", ["run.json", "store/*.parquet"])
@pytest.mark.parametrize("content", [b"", b"[]", b"\xff\xfe\x00"])
def test_a_damaged_file_is_named(make, tmp_path, pattern, content):
    store = make.run(tmp_path, [make.cell()])
    (file,) = tmp_path.glob(pattern)
    file.write_bytes(content)
    with pytest.raises(UserError, match=f"{file.name} is damaged"):
        store.rows()


@pytest.mark.parametrize("is_parquet", [True, False])
def test_a_table_of_the_users_own_is_not_replaced(make, tmp_path, is_parquet):
    theirs = tmp_path / "tasks.parquet"
    pq.write_table(pa.table({"task": [1]}), theirs) if is_parquet else theirs.write_text("notes")
    before = theirs.read_bytes()
    with pytest.raises(UserError, match=r"tasks\.parquet is not from a sweep"):
        ResultStore(tmp_path).begin("run", {}, [make.cell()])
    assert theirs.read_bytes() == before


def test_a_filter_takes_a_frames_own_values_and_reads_only_its_trials(make, tmp_path):
    first, *others = cells = make.grid()
    make.run(tmp_path, cells)
    seed = Results(tmp_path).trials().seed.unique()[0]
    for cell in others:
        (tmp_path / "store" / f"{cell.key}.done.parquet").write_text("would be refused if read")
    assert set(Results(tmp_path, status="done").where(seed=seed).tasks().key) == {first.key}


def test_flat_tables_are_whole_when_written_in_parts(make, tmp_path, monkeypatch):
    monkeypatch.setattr("couq_dist.results.store._CELLS_AT_ONCE", 2)
    store = make.run(tmp_path, make.grid())
    store.end()
    assert pq.read_table(tmp_path / "iterations.parquet").to_pylist() == store.rows("iterations")
