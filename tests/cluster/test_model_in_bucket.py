import numpy as np
import pyarrow.parquet as pq

import couq_dist


def test_a_model_is_read_from_a_bucket_as_from_its_folder(s3, tmp_path):
    labels = np.arange(90) % 3
    vectors = np.eye(8)[labels] + np.random.default_rng(0).normal(0, 0.1, (90, 8))
    np.savez(table := tmp_path / "known.npz", embedding=vectors, label=labels)
    couq_dist.fit(table, model := tmp_path / "model")
    couq_dist.change_classes(model, {"0": "zero"}, candidate=True)
    for file in model.rglob("[!.]*.*"):
        with s3.files.open_output_stream(f"couq/{file.relative_to(tmp_path)}") as upload:
            upload.write(file.read_bytes())

    uri = s3.uri("model")
    assert couq_dist.list_versions(uri) == couq_dist.list_versions(model)
    assert couq_dist.predict(table, uri) == couq_dist.predict(table, model)
    assert couq_dist.evaluate(table, uri, against=2) == couq_dist.evaluate(table, model, against=2)
    assert "zero" in couq_dist.OpenWorldClassifier.load(uri, version=2).classes_
    for _ in range(2):
        couq_dist.write_predictions(table, uri, s3.uri("rows.parquet"))
    assert len(pq.read_table("couq/rows.parquet", filesystem=s3.files)) == 90
