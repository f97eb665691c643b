"""The labelling page: how often it suggests the right class, and its waits in Chromium."""

import argparse
import shutil
import tempfile
import time
from collections import defaultdict
from collections.abc import Sequence
from concurrent.futures import FIRST_COMPLETED, Future, ThreadPoolExecutor, wait
from pathlib import Path

import numpy as np
import pyarrow.parquet as pq
from PIL import Image

import couq_dist
from benchmarks.timing import report
from couq_dist.compute.backend import Backend
from couq_dist.deploy.labelling.interview import Interview, Transcript
from couq_dist.deploy.labelling.session import Session
from couq_dist.deploy.labelling.view import View
from couq_dist.deploy.model import Model
from couq_dist.deploy.pool import Pool
from couq_dist.deploy.space import FeatureSpace
from couq_dist.methods import resolve

TABLE = Path(__file__).parents[1] / "data" / "cifar100.vit_s16_dino.parquet"
CARDS, SUGGESTED = 5, 10  # the cards, and those with the runners-up
FITTED = 10_000

# Seconds from Enter to the first frame that holds the next question, with its image decoded.
TIMER = """() => {
  window.waits = [];
  let pressed;
  addEventListener("keydown", (event) => { pressed = event.timeStamp; }, true);
  const note = () => waits.push((performance.now() - pressed) / 1000);
  const afterPaint = () => requestAnimationFrame(() => setTimeout(note));
  new MutationObserver(afterPaint).observe(document.getElementById("screen"), { childList: true });
}"""


def read(table: str | Path) -> tuple[np.ndarray, np.ndarray]:
    columns = pq.read_table(table)
    vectors = np.stack(columns["embedding"].to_numpy()).astype(np.float32)
    return vectors, np.array(columns["fine_label"].to_pylist())


def split(labels: np.ndarray, known: int, size: int, seed: int) -> tuple[np.ndarray, np.ndarray]:
    """Rows to fit on, of `known` classes, and a pool of all."""
    rng = np.random.default_rng(seed)
    fitted, pool, _ = np.split(rng.permutation(len(labels)), [FITTED, FITTED + size])
    return fitted[np.isin(labels[fitted], rng.permutation(np.unique(labels))[:known])], pool


def suggestions(
    vectors: np.ndarray, labels: np.ndarray, known: int, seed: int, budget: int = 200
) -> dict[str, list[float]]:
    """A labeller who knows the truth notes, for each question, whether a card showed it."""
    fitted, rows = split(labels, known, 5000, seed)
    space, names = FeatureSpace(width=vectors.shape[1]), labels[fitted].tolist()
    model = Model.fit(resolve("propagation"), vectors[fitted], names, space, seed, Backend())
    pool = Pool("pool", labels[rows].tolist(), vectors[rows])
    session = Session(Interview(model, pool.vectors, Transcript(budget=budget)), pool)
    view, hits = View(session), defaultdict(list)
    while question := view.state()["question"]:
        row, truth = question["row"], question["id"]
        cards = dict(question["probabilities"][:CARDS])
        suggested = dict(question["probabilities"][:SUGGESTED])
        if truth in model.classes:
            own = np.argsort(-model.probabilities(pool.vectors[[row]])[0])[:CARDS]
            hits["on a card"].append(truth in cards)
            hits["on a card or a runner-up"].append(truth in suggested)
            hits["among the model's own five"].append(model.classes.index(truth) in own)
            hits["on the first card"].append(truth == next(iter(cards)))
            hits["the first card's mean probability"].append(max(cards.values()))
        elif truth in session.interview.classes:
            hits["added in the run: on a card"].append(truth in cards)
            hits["added in the run: or a runner-up"].append(truth in suggested)
        session.answer([row], truth)
    for row in np.flatnonzero(np.isin(pool.ids, model.classes))[:budget].tolist():
        cards = dict(view.probabilities([row])[:CARDS])
        hits["a random sample: on a card"].append(pool.ids[row] in cards)
    return hits


def waits(vectors: np.ndarray, labels: np.ndarray, size: int, folder: Path) -> None:
    """Forty answers in Chromium, with 100 classes and images of 640 × 480."""
    from playwright.sync_api import sync_playwright

    fitted, rows = split(labels, 100, size, seed=0)
    images, rng = folder / "images", np.random.default_rng(0)
    images.mkdir()
    Image.fromarray(rng.integers(256, size=(60, 80, 3), dtype=np.uint8)).resize((640, 480)).save(
        folder / "any.jpg"
    )
    for name, part in (("known", fitted), ("pool", rows)):
        ids = [f"{row}.jpg" for row in part]
        np.savez(folder / f"{name}.npz", embedding=vectors[part], label=labels[part], id=ids)
        for id in ids:
            (images / id).hardlink_to(folder / "any.jpg")
    couq_dist.fit(couq_dist.Input(folder / "known.npz", images=images), folder / "model")

    pool, address = couq_dist.Input(folder / "pool.npz", images=images), Future[str]()
    with ThreadPoolExecutor(1) as server, sync_playwright() as playwright:
        page = playwright.chromium.launch(executable_path=shutil.which("chromium")).new_page()
        page.set_default_timeout(600_000)

        def seconds_to(selector: str, began: float) -> float:
            page.wait_for_selector(selector)
            took = time.perf_counter() - began
            page.wait_for_timeout(400)  # the page takes no answer that comes sooner than a person's
            return took

        began = time.perf_counter()
        run = server.submit(
            couq_dist.adapt, pool, folder / "model", 40, announce=address.set_result
        )
        page.goto(wait([address, run], return_when=FIRST_COMPLETED).done.pop().result())
        first = seconds_to("#asked", began)
        page.evaluate(TIMER)
        while page.is_visible("#asked"):
            page.fill("#name", labels[int(page.inner_text("#asked").removesuffix(".jpg"))])
            page.keyboard.press("Enter")
            seconds_to("body:not(.busy)", began)
        between = page.evaluate("waits")[:-1]
        began = time.perf_counter()
        page.keyboard.press("Control+Enter")
        result, began = seconds_to("#screen.result", began), time.perf_counter()
        page.click("text=Save and finish")
        saved = seconds_to("h1:has-text('Version')", began)
    report(f"pool of {size:,}: to the first question", first)
    report(f"pool of {size:,}: to the next question, median", np.median(between), note="limit 0.1")
    report(f"pool of {size:,}: to the next round, longest", max(between), note="limit 1 s")
    report(f"pool of {size:,}: to the result", result)
    report(f"pool of {size:,}: from Save to the summary", saved)


def main(arguments: Sequence[str] = ()) -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--table", default=str(TABLE), help="CIFAR-100's 30,000 embeddings")
    parser.add_argument("--pools", type=int, nargs="*", default=[20_000], help="sizes to time")
    parser.add_argument("--seeds", type=int, nargs="*", default=range(5), help="for suggestions")
    options = parser.parse_args(arguments)
    vectors, labels = read(options.table)
    for size in options.pools:
        with tempfile.TemporaryDirectory() as folder:
            waits(vectors, labels, size, Path(folder))
    for known in (100, 80) if options.seeds else ():
        runs = [suggestions(vectors, labels, known, seed) for seed in options.seeds]
        print(f"{known} of 100 classes known:")
        for measure in sorted(runs[0]):
            hits = np.concatenate([run[measure] for run in runs])
            each = " ".join(f"{np.mean(run[measure]):.1%}" for run in runs)
            print(
                f"  {measure:<40} {hits.mean():6.1%} of {len(hits):<5} by seed: {each}", flush=True
            )
