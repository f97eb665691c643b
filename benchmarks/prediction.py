"""`couq predict` on a large table: its time and memory, beside a script that judges all at once."""

import argparse
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Sequence
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from benchmarks.synthetic import embeddings
from benchmarks.timing import report
from couq_dist.io.parquet import vector_column

WIDTH, CLASSES, LABELLED, GROUP = 384, 10, 5000, 50_000
COUQ = [sys.executable, "-m", "couq_dist.cli.main"]

# The same columns from scikit-learn, with as many samples to search as the model keeps.
PEER = """
import numpy as np, pandas as pd
from sklearn.linear_model import LogisticRegression
from sklearn.neighbors import NearestNeighbors
from sklearn.preprocessing import normalize
known, table = np.load("known.npz"), pd.read_parquet("table.parquet")
kept, vectors = normalize(known["embedding"][::2]), normalize(np.stack(table.embedding))
head = LogisticRegression().fit(kept, known["label"][::2])
shares = head.predict_proba(vectors)
novelty = NearestNeighbors(n_neighbors=1).fit(kept).kneighbors(vectors)[0][:, 0]
columns = {"label": shares.argmax(1), "novelty": novelty, "confidence": shares.max(1)}
table[["id"]].assign(**columns, is_novel=novelty > 1).to_csv("peer.csv", index=False)
"""


def prepare(folder: Path, rows: int) -> None:
    vectors, labels = embeddings(GROUP, WIDTH, CLASSES)
    step = GROUP // LABELLED
    np.savez(folder / "known.npz", embedding=vectors[::step], label=labels[::step])
    schema = pa.schema({"id": pa.string(), "embedding": pa.list_(pa.float32(), WIDTH)})
    plain = {"use_dictionary": False, "compression": "none"}
    with pq.ParquetWriter(folder / "table.parquet", schema, **plain) as writer:
        for start in range(0, rows, GROUP):
            ids = [f"line-2/{row:09}.jpg" for row in range(start, min(start + GROUP, rows))]
            writer.write_table(pa.table([ids, vector_column(vectors[: len(ids)])], schema=schema))


def run(command: Sequence[str], folder: Path, code: str | None = None) -> tuple[float, str]:
    """The seconds that a process takes, and its processor time and peak memory as text."""
    environment = os.environ | ({"PYTHONPATH": code} if code else {})
    began = time.perf_counter()
    process = subprocess.Popen(command, cwd=folder, env=environment, stdout=subprocess.DEVNULL)
    _, status, usage = os.wait4(process.pid, 0)
    process.returncode = status
    if status:
        sys.exit(f"{command} failed")
    used = f"{usage.ru_utime + usage.ru_stime:.1f} CPU s, {usage.ru_maxrss / 1000:,.0f} MB"
    return time.perf_counter() - began, used


def main(arguments: Sequence[str] = ()) -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=300_000)
    parser.add_argument("--formats", nargs="*", default=["csv", "parquet", "jsonl"])
    parser.add_argument("--no-peer", action="store_true", help="it needs 6 GB a million rows")
    parser.add_argument("--other", metavar="DIR", help="another checkout, to time as well")
    options = parser.parse_args(arguments)
    with tempfile.TemporaryDirectory() as name:
        with ProcessPoolExecutor(1) as apart:  # a child's peak memory starts at its parent's
            apart.submit(prepare, folder := Path(name), options.rows).result()

        def predicted(model: str, kind: str, code: str | None = None) -> tuple[float, str]:
            if not (folder / model).exists():
                run([*COUQ, "fit", "known.npz", "--model", model], folder, code)
            command = ["predict", "table.parquet", "--model", model, "--output", f"{model}.{kind}"]
            return run([*COUQ, *command], folder, code)

        ours = {kind: predicted("model", kind) for kind in options.formats}
        for kind, (seconds, used) in ours.items():
            report(f"{options.rows:,} rows to .{kind}", seconds, note=used)
        peers = {} if options.no_peer else {"scikit-learn": run([COUQ[0], "-c", PEER], folder)}
        if options.other:
            peers[options.other] = predicted("other", "csv", options.other)
        for title, (seconds, used) in peers.items():
            report(f"beside {title}", ours[options.formats[0]][0], seconds, used)


if __name__ == "__main__":
    main(sys.argv[1:])
