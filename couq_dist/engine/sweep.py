"""A sweep from end to end: check the grid, extract what is missing, and run what is left."""

from collections.abc import Sequence
from contextlib import ExitStack
from functools import partial
from importlib import import_module

from couq_dist.compute.backend import resolve_device
from couq_dist.data.sources.builtin import may_download
from couq_dist.engine.cluster.startup import is_embedded, ray_session
from couq_dist.engine.progress import ProgressDisplay
from couq_dist.engine.trial_run import begin_run, clear_checkpoints
from couq_dist.engine.watching import Watcher
from couq_dist.experiment.config import ConfigLike, SweepConfig, load_config
from couq_dist.experiment.plan import Plan, errors_located, make_plan
from couq_dist.io.location import Location, Place
from couq_dist.results.run import Results
from couq_dist.results.store import ResultStore


def sweep(
    config: ConfigLike,
    *,
    output: Place | None = None,
    address: str | None = None,
    overrides: Sequence[str] = (),
    progress: bool = True,
    watchers: Sequence[Watcher] = (),
) -> Results:
    """Run whatever the output folder lacks of a config's grid, and return the grid's results.

    `config` is a YAML file or a dict, and each override is a `KEY=VALUE`. Without an `address`,
    this uses the Ray that the caller has connected, or else embeds one for as long as it runs.
    A mistake in the config or the data raises UserError before any work. A trial that fails
    raises nothing: its row has the status "failed", and the next sweep tries it again.
    """
    with ProgressDisplay() as display:
        loaded = load_config(config, overrides, output)
        return run_sweep(loaded, address, [*watchers, display] if progress else watchers)


def plan_sweep(
    config: ConfigLike,
    *,
    output: Place | None = None,
    address: str | None = None,
    overrides: Sequence[str] = (),
) -> Plan:
    """Check a sweep and list its trials, without running or storing any."""
    with ExitStack() as session:
        session.callback(may_download.reset, may_download.set(False))
        return _plan(load_config(config, overrides, output), address, session)


def run_sweep(
    config: SweepConfig, address: str | None = None, watchers: Sequence[Watcher] = ()
) -> Results:
    on_a_cluster = not is_embedded(address)
    with ExitStack() as session:
        plan = _plan(config, address, session, watchers)
        store = begin_run(plan)
        if on_a_cluster:
            from couq_dist.engine.metrics import Metrics

            watchers = [session.enter_context(Metrics()), *watchers]
        for watcher in watchers:
            watcher.started(plan)
        if plan.pending:
            _enter_ray(config, address, session)
            _run(plan, watchers)
    store.end()
    if store.finished() >= {trial.key for trial in plan.trials}:
        clear_checkpoints(store)
    return Results(store.location)


def _enter_ray(config: SweepConfig, address: str | None, session: ExitStack) -> None:
    has_own_method = any(":" in method.name for method in config.methods)
    import_tune = partial(import_module, "couq_dist.engine.grid")
    session.enter_context(ray_session(address, worker_output=has_own_method, meanwhile=import_tune))


def _plan(
    config: SweepConfig, address: str | None, session: ExitStack, watchers: Sequence[Watcher] = ()
) -> Plan:
    """Only a cluster is asked what it has: on this machine, a finished sweep starts no Ray."""
    output, done = Location.of(config.output), ResultStore(config.output).finished()
    shared_store = config.feature_store or str(output / "features")
    if is_embedded(address):
        with errors_located(config):
            device = resolve_device(config.device)
        return make_plan(
            config, device, config.feature_store if output.is_local else shared_store, done
        )

    from couq_dist.engine.cluster import placement

    _enter_ray(config, address, session)
    plan = make_plan(config, placement.declared_device(config), shared_store, done)
    if plan.pending:
        placement.require_room(plan)
    for watcher in watchers:
        watcher.checked()
    if plan.pending and (device := placement.usable_device(plan)) != plan.device:
        return make_plan(config, device, shared_store, done)
    return plan


def _run(plan: Plan, watchers: Sequence[Watcher]) -> None:
    from couq_dist.engine.cluster.placement import require_room
    from couq_dist.engine.grid import run_grid

    def embedded(what: str, done: int, total: int) -> None:
        for watcher in watchers:
            watcher.embedded(what, done, total)

    require_room(plan)
    for feature_set in plan.pending_features:
        if feature_set.missing:
            from couq_dist.engine.embedding_actors import extract_missing

            extract_missing(feature_set, plan.device, partial(embedded, plan.title(feature_set)))
    run_grid(plan, watchers)
