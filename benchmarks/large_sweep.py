"""One trial on a large table, through a sweep: its time, and the driver's and its own memory.

Memory is the peak of what a process holds privately, so not the node's copy of the table, which
the kernel may drop and read again. It needs Linux, and disk for 1.5 times the float32 matrix.
"""

import argparse
import re
import subprocess
import sys
import tempfile
import time
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

import numpy as np
import psutil
import pyarrow as pa
import pyarrow.parquet as pq
import yaml

from benchmarks.sweep import COUQ
from benchmarks.timing import report
from couq_dist import Results

CLASSES, BLOCK = 100, 50_000


def write_table(file: Path, rows: int, width: int) -> None:
    rng = np.random.default_rng(0)
    centres = rng.standard_normal((CLASSES, width), np.float32)
    schema = pa.schema(
        {"id": pa.string(), "label": pa.string(), "embedding": pa.list_(pa.float16(), width)}
    )
    with pq.ParquetWriter(file, schema, compression="none", use_dictionary=["label"]) as writer:
        for start in range(0, rows, BLOCK):
            ids = np.arange(start, min(start + BLOCK, rows))
            vectors = centres[ids % CLASSES] + 2 * rng.standard_normal(
                (len(ids), width), np.float32
            )
            embedding = pa.FixedSizeListArray.from_arrays(vectors.astype(np.float16).ravel(), width)
            texts = (pa.array(values).cast(pa.string()) for values in (ids, ids % CLASSES))
            writer.write_table(pa.table([*texts, embedding], schema=schema))


def private_gigabytes(process: psutil.Process) -> float:
    with suppress(OSError, TypeError):
        status = Path(f"/proc/{process.pid}/status").read_text()
        return int(re.search(r"RssAnon:\s+(\d+)", status)[1]) * 1024 / 1e9
    return 0


def measure(folder: Path, rows: int, width: int, method: str) -> None:
    write_table(folder / "table.parquet", rows, width)
    dataset = {"name": "table", "path": "table.parquet", "initial_classes": 50, "increment": 10}
    config = {"datasets": [dataset], "methods": [method], "device": "cpu", "threads": 1}
    (folder / "sweep.yaml").write_text(yaml.safe_dump(config))
    command = [*COUQ, "sweep", folder / "sweep.yaml", "--output", folder / "run"]
    driver, began = psutil.Popen(command, stdout=subprocess.DEVNULL), time.perf_counter()
    of_driver = of_worker = worker_seconds = 0.0
    while driver.poll() is None:
        with suppress(psutil.NoSuchProcess):
            of_driver = max(of_driver, private_gigabytes(driver))
            for child in driver.children(recursive=True):
                if child.name().startswith("ray::Coord"):
                    of_worker = max(of_worker, private_gigabytes(child))
                    worker_seconds = sum(child.cpu_times()[:2])
        time.sleep(0.2)
    if driver.returncode:
        sys.exit(driver.returncode)
    accuracy = Results(folder / "run").rows()[0]["accuracy"]
    note = (
        f"driver {of_driver:.2f} GB, trial {of_worker:.2f} GB and {worker_seconds:.0f} CPU s, "
        f"accuracy {accuracy:.3f}"
    )
    report(f"{method}, {rows:,} × {width}", time.perf_counter() - began, note=note)


def main(arguments: Sequence[str] = ()) -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, nargs="+", default=[100_000, 1_000_000])
    parser.add_argument("--width", type=int, default=384)
    parser.add_argument("--method", default="propagation")
    options = parser.parse_args(arguments)
    for rows in options.rows:
        with tempfile.TemporaryDirectory() as folder:
            measure(Path(folder), rows, options.width, options.method)


if __name__ == "__main__":
    main(sys.argv[1:])
