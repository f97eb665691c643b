"""Tune methods' settings on validation streams, with Optuna.

Each round of candidates is an ordinary grid in `<output>/search`. The sampler is seeded and hears
a round's scores in a fixed order, so a search that is run again proposes the same candidates and
finds their trials stored. Tune's searchers hear of trials as they end, and could not resume so.
"""

import json
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from statistics import fmean
from typing import Any

from couq_dist.errors import UserError, suggest
from couq_dist.experiment.config import MethodConfig, SweepConfig
from couq_dist.experiment.measures import with_own
from couq_dist.experiment.plan import check_methods, errors_located
from couq_dist.experiment.search import Range, Search
from couq_dist.experiment.variants import variants_of
from couq_dist.io.csv import csv_text
from couq_dist.io.location import Location
from couq_dist.results.leaderboard import grouped
from couq_dist.results.schemas import Row

_DIGITS = 4
_FINAL_SEEDS_A_SEED = 2


@dataclass
class Candidate:
    """A method with some settings replaced. Number 0 is the method as the config gives it."""

    method: MethodConfig
    number: int
    settings: Mapping[str, Any]
    score: float | None = None  # None until it has run, and for good if a trial of it failed

    @property
    def label(self) -> str:
        return self.entry(self.number).label

    def entry(self, suffix: object) -> MethodConfig:
        label = f"{self.method.label}_{suffix}"
        return MethodConfig(**{**self.method.model_dump(), **self.settings, "label": label})


def check_search(config: SweepConfig, search: Search) -> None:
    """Refuse what would go wrong in some later round."""
    with errors_located(config, "search"):
        _optuna()
        methods = {method.label: method for method in config.methods}
        if search.measure not in (measures := with_own(config.measures, config.folder)):
            hint = suggest(search.measure, measures)
            raise UserError(f"measure: there is no {search.measure!r}. {hint}")
        for label in search.ranges:
            if label not in methods:
                raise UserError(f"ranges: `methods` has no {label!r}. {suggest(label, methods)}")
            if len(variants_of(methods[label], {}, config.folder)) > 1:
                raise UserError(f"ranges: {label} has a list of settings. Move that list here.")
            if f"{label}_tuned" in methods:
                raise UserError(f"the winner will be labelled {label}_tuned. Relabel that method.")
    for label, ranges in search.ranges.items():
        for name, values in ranges.items():
            for value in values.extremes:
                entry = Candidate(methods[label], 1, {name: value}).entry("in_search")
                check_methods(config.model_copy(update={"methods": (entry,)}))


def run_search(
    config: SweepConfig,
    search: Search,
    run: Callable[[SweepConfig], list[Row]],
    note: Callable[[str], None],
) -> SweepConfig:
    """The config with each winner beside its method. `run` runs a grid, and returns its rows."""
    methods = [method for method in config.methods if method.label in search.ranges]
    studies = {method.label: _Study(method, search, _sign(config, search)) for method in methods}
    scored: list[Candidate] = []
    for start in range(0, search.candidates, search.at_once):
        count = min(search.at_once, search.candidates - start)
        asked = [each for study in studies.values() for each in study.ask(count)]
        rows = grouped(run(_validation_grid(config, search.seeds, [*scored, *asked])), ["method"])
        for candidate in asked:
            with errors_located(config, "search"):
                candidate.score = _score(rows[(candidate.label,)], search)
        for study in studies.values():
            study.tell()
        scored += [candidate for candidate in asked if candidate.score is not None]
    _write_candidates(config, search, [c for study in studies.values() for c in study.candidates])
    with errors_located(config, "search"):
        best = {label: study.best() for label, study in studies.items()}
    winners = _confirmed(config, search, best, run, note)
    entries = []
    for method in config.methods:
        entries += [method, winners[method.label].entry("tuned")] if method in methods else [method]
    return config.model_copy(update={"methods": tuple(entries), "search": None})


def _confirmed(
    config: SweepConfig,
    search: Search,
    best: Mapping[str, Candidate],
    run: Callable[[SweepConfig], list[Row]],
    note: Callable[[str], None],
) -> dict[str, Candidate]:
    """Each best candidate if it also beats its method on new streams, and else that method.

    The best of many noisy scores is partly luck, which other streams do not share.
    """
    given = {label: Candidate(candidate.method, 0, {}) for label, candidate in best.items()}
    pairs = {label: (given[label], best[label]) for label in best if best[label].number}
    first = max(search.seeds) + 1
    seeds = range(first, first + _FINAL_SEEDS_A_SEED * len(search.seeds))
    grid = _validation_grid(
        config, seeds, [c for pair in pairs.values() for c in pair], "search/final"
    )
    rows = grouped(run(grid), ["method"]) if pairs else {}
    winners = dict(given)
    for label in best.keys() - pairs.keys():
        note(f"{label}_tuned is {label} as given, which no candidate beat.")
    for label, pair in pairs.items():
        before, after = (_score(rows[(each.label,)], search) for each in pair)
        sign = _sign(config, search)
        if after is not None and (before is None or sign * after > sign * before):
            winners[label] = best[label]
        scores = " against ".join("a failure" if s is None else f"{s:.4f}" for s in (after, before))
        outcome = "with" if winners[label].number else "as given, and not with"
        note(
            f"{label}_tuned is {label} {outcome} {json.dumps(best[label].settings)}, which scored "
            f"{scores} in {search.measure} on new validation streams."
        )
    return winners


def _sign(config: SweepConfig, search: Search) -> int:
    return 1 if with_own(config.measures, config.folder)[search.measure].higher_is_better else -1


class _Study:
    """One method's candidates, and the sampler that proposes them."""

    def __init__(self, method: MethodConfig, search: Search, sign: int) -> None:
        optuna = _optuna()
        self._method, self._ranges = method, search.ranges[method.label]
        self._sign = sign
        # The liar keeps the candidates of one round apart.
        sampler = optuna.samplers.TPESampler(seed=0, constant_liar=True)
        with _quiet_optuna():
            self._study = optuna.create_study(direction="maximize", sampler=sampler)
        self._untold: list[tuple[Any, Candidate]] = []
        self.candidates: list[Candidate] = []

    def ask(self, count: int) -> list[Candidate]:
        known = len(self.candidates)
        if not known:
            self.candidates.append(Candidate(self._method, 0, {}))
        for _ in range(count):
            trial = self._study.ask()
            settings = {name: _draw(trial, name, values) for name, values in self._ranges.items()}
            self.candidates.append(Candidate(self._method, len(self.candidates), settings))
            self._untold.append((trial, self.candidates[-1]))
        return self.candidates[known:]

    def tell(self) -> None:
        with _quiet_optuna():
            for trial, candidate in self._untold:
                if candidate.score is None:
                    self._study.tell(trial, state=_optuna().trial.TrialState.FAIL)
                else:
                    self._study.tell(trial, self._sign * candidate.score)
        self._untold = []

    def best(self) -> Candidate:
        """The first of the best, so the method as given wins a tie."""
        scored = [candidate for candidate in self.candidates if candidate.score is not None]
        if not scored:
            raise UserError(
                f"every candidate for {self._method.label} failed. "
                "`couq results OUTPUT/search --format json` has the errors."
            )
        return max(scored, key=lambda candidate: self._sign * (candidate.score or 0))


def _draw(trial: Any, name: str, values: Range) -> Any:
    low, high = values.low, values.high
    if low is None or high is None:
        return trial.suggest_categorical(name, values.choices)
    if isinstance(low, int) and isinstance(high, int):
        return trial.suggest_int(name, low, high, log=values.log)
    drawn = trial.suggest_float(name, low, high, log=values.log)
    return min(max(float(f"{drawn:.{_DIGITS}g}"), low), high)  # short enough to copy into a config


def _validation_grid(
    config: SweepConfig, seeds: Sequence[int], candidates: Sequence[Candidate], name: str = "search"
) -> SweepConfig:
    validation = {"evaluation": "validation"}
    return config.model_copy(
        update={
            **validation,
            "name": f"{config.name} (search)",
            "output": str(Location.of(config.output) / name),
            "datasets": tuple(dataset.model_copy(update=validation) for dataset in config.datasets),
            "methods": tuple(candidate.entry(candidate.number) for candidate in candidates),
            "seeds": tuple(dict.fromkeys(seeds)),
            "search": None,
        }
    )


def _score(rows: Sequence[Row], search: Search) -> float | None:
    if any(row["status"] != "done" for row in rows):
        return None
    if any(row[search.measure] is None for row in rows):
        raise UserError(f"measure: {rows[0]['method']} gives no {search.measure}. Choose another.")
    return fmean(row[search.measure] for row in rows)


def _write_candidates(config: SweepConfig, search: Search, candidates: Sequence[Candidate]) -> None:
    rows = [
        {"method": each.label, search.measure: each.score, **each.settings} for each in candidates
    ]
    columns = list(dict.fromkeys(column for row in rows for column in row))
    table = csv_text([dict.fromkeys(columns) | row for row in rows], columns)
    (Location.of(config.output) / "search" / "candidates.csv").write(table.encode())


def _optuna() -> Any:
    try:
        import optuna
    except ImportError:
        raise UserError("it needs Optuna. In the clone, run pip install '.[search]'.") from None
    return optuna


@contextmanager
def _quiet_optuna() -> Iterator[None]:
    logging = _optuna().logging
    level = logging.get_verbosity()
    logging.set_verbosity(logging.ERROR)
    try:
        yield
    finally:
        logging.set_verbosity(level)
