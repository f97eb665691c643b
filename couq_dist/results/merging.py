"""The grids of several runs as one, in which a name never stands for two different things."""

from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import replace

from couq_dist.experiment.records import Cell
from couq_dist.io.keys import content_key
from couq_dist.results.schemas import place_of
from couq_dist.results.store import Manifest


def merged(manifests: Sequence[Manifest], places: Sequence[str]) -> Manifest:
    """Trials pair across runs where their streams agree. Other equal names gain their run's."""
    if len(manifests) == 1:
        return manifests[0]
    names = [manifest.name for manifest in manifests]
    runs = [name if names.count(name) == 1 else at for name, at in zip(names, places, strict=True)]
    cells = [
        (run, c) for run, manifest in zip(runs, manifests, strict=True) for c in manifest.cells
    ]
    cells = _told_apart(cells, "dataset", lambda c: (c.dataset, c.backbone, c.increment), _stream)
    cells = _told_apart(cells, "method", lambda c: (c.method, c.dataset, c.backbone), _learner)
    cells = _told_apart(cells, "method", lambda c: place_of(vars(c)), lambda c: c.key)
    return Manifest(
        " + ".join(runs),
        manifests[0].config,
        {
            library: ", ".join(
                dict.fromkeys(filter(None, (m.versions.get(library) for m in manifests)))
            )
            for manifest in manifests
            for library in manifest.versions
        },
        list({place_of(vars(cell)): cell for _, cell in cells}.values()),
        {name: info for manifest in manifests for name, info in manifest.measures.items()},
        {run: manifest.config for run, manifest in zip(runs, manifests, strict=True)},
    )


def _stream(cell: Cell) -> str:
    return content_key([cell.setup.get(part) for part in ("features", "protocol", "revision")])


def _learner(cell: Cell) -> str:
    return content_key([cell.setup.get(part) for part in ("method", "settings", "code")])


def _told_apart(
    cells: Sequence[tuple[str, Cell]],
    axis: str,
    place: Callable[[Cell], object],
    content: Callable[[Cell], str],
) -> list[tuple[str, Cell]]:
    """Add the run to each name on `axis` under which one `place` has more than one `content`."""
    contents = defaultdict(set)
    for _, cell in cells:
        contents[place(cell)].add(content(cell))
    unclear = {getattr(cell, axis) for _, cell in cells if len(contents[place(cell)]) > 1}
    return [
        (run, replace(cell, **{axis: f"{name} [{run}]"}) if name in unclear else cell)  # type: ignore[arg-type]
        for run, cell in cells
        for name in [getattr(cell, axis)]
    ]
