import csv
import json
import threading
import time

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from threadpoolctl import threadpool_limits

import couq_dist
from couq_dist.deploy.overlap import overlapped
from couq_dist.errors import UserError

IDS = ["-5Kx.jpg", "-3", "=1+1", 'a,"b"', "é\nü", "007", " +x", "a\rb", "NA"]


@pytest.fixture
def table(field, blobs):
    """More rows than one block holds, some with awkward ids."""
    vectors, _ = blobs(["Forest", "Pasture", "River"], 3000, seed=3)
    ids = IDS + [f"{row}.jpg" for row in range(len(IDS), len(vectors))]
    pq.write_table(pa.table({"id": ids, "embedding": list(vectors)}), field.folder / "big.parquet")
    return field.folder / "big.parquet", ids, vectors


def test_every_format_holds_the_rows_of_the_estimator(field, table, couq):
    source, ids, vectors = table
    for kind in ("csv", "parquet", "jsonl") * 2:  # the second replaces the first
        output = field.folder / f"rows.{kind}"
        status, _, errors = couq("predict", source, "--model", field.model, "--output", output)
        assert status == 0
    rows = pq.read_table(field.folder / "rows.parquet").to_pandas()
    model = couq_dist.OpenWorldClassifier.load(field.model)
    assert rows.id.tolist() == ids
    assert rows.label.tolist() == model.predict(vectors).tolist()
    assert np.allclose(rows.novelty, model.novelty(vectors), atol=1e-4)
    assert np.allclose(rows.confidence, model.predict_proba(vectors).max(axis=1), atol=1e-4)
    assert rows.is_novel.equals(rows.novelty > rows.threshold)
    assert set(rows.version) == {1}
    assert f"{rows.is_novel.sum():,} of 9,000" in errors

    lines = (field.folder / "rows.jsonl").read_text("utf-8").splitlines()
    assert list(map(json.loads, lines)) == couq_dist.predict(source, field.model)
    assert pd.DataFrame(map(json.loads, lines)).astype(rows.dtypes).equals(rows)
    sheet = pd.read_csv(field.folder / "rows.csv", dtype={"id": str}, keep_default_na=False)
    assert sheet.id[:9].tolist() == ["'-5Kx.jpg", "-3", "'=1+1", *IDS[3:6], "' +x", *IDS[7:]]
    assert sheet[9:].astype(rows.dtypes).equals(rows[9:])
    printed = couq("predict", source, "--model", field.model)[1]
    assert printed == (field.folder / "rows.csv").read_bytes().decode()


@pytest.mark.parametrize("kind", ["csv", "parquet", "jsonl"])
def test_predictions_to_which_a_column_was_added_are_not_replaced(field, kind):
    output = field.folder / f"rows.{kind}"
    rows = pd.DataFrame(field.predictions()).assign(checked="yes")
    if kind == "jsonl":
        rows.to_json(output, orient="records", lines=True)
    else:
        getattr(rows, f"to_{kind}")(output, index=False)
    before = output.read_bytes()
    with pytest.raises(UserError, match="has been edited"):
        couq_dist.write_predictions(field.pool, field.model, output)
    assert output.read_bytes() == before


def test_a_note_beside_one_row_keeps_a_file_and_the_first_release_s_is_replaced(field):
    output = field.folder / "rows.csv"
    output.write_text("id,label,novelty,is_novel\na,b,0.1,False\nc,d,0.2,True,look at this\n")
    with pytest.raises(UserError, match="has been edited"):
        couq_dist.write_predictions(field.pool, field.model, output)
    output.write_text("id,label,novelty,is_novel\na,b,0.1,False\n")
    couq_dist.write_predictions(field.pool, field.model, output)
    assert len(list(csv.DictReader(output.read_text().splitlines()))) == 200


def test_a_bad_row_late_in_a_table_leaves_the_earlier_output(field, table):
    source, ids, vectors = table
    couq_dist.write_predictions(source, field.model, output := field.folder / "rows.parquet")
    before, vectors[-1, 0] = output.read_bytes(), np.nan
    pq.write_table(pa.table({"id": ids, "embedding": list(vectors)}), source)
    with pytest.raises(UserError, match=r"8999\.jpg"):
        couq_dist.write_predictions(source, field.model, output)
    assert output.read_bytes() == before


def test_blocks_on_threads_keep_their_order_and_are_not_read_far_ahead():
    read, delays = [], np.random.default_rng(0).random(40) / 500

    def slowly(number):
        time.sleep(delays[number])
        return number, threading.get_ident()

    with threadpool_limits(3, "blas"):
        results = overlapped(slowly, (read.append(n) or n for n in range(40)), most_threads=8)
        numbers, threads, leads = zip(*((n, t, len(read) - n) for n, t in results), strict=True)
    assert numbers == tuple(range(40))
    assert len(set(threads)) > 1 and max(leads) <= 4


def test_data_in_memory_is_read_as_its_file(field):
    features, expected = couq_dist.load_features(field.pool), field.predictions()
    frame = pd.DataFrame({"id": features.ids, "embedding": list(features.vectors)})
    for source in (frame, pa.table(frame), frame.set_index("id")):
        assert couq_dist.predict(source, field.model) == expected
    model, labels = couq_dist.OpenWorldClassifier.load(field.model), [r["label"] for r in expected]
    for source in (features.vectors, pd.DataFrame(features.vectors)):
        assert [row["label"] for row in couq_dist.predict(source, field.model)] == labels
    for X in (frame, frame.embedding, pd.DataFrame(features.vectors)):
        assert model.predict(X).tolist() == labels
    with pytest.raises(UserError, match="list cannot be read"):
        couq_dist.predict(["a.jpg"], field.model)
