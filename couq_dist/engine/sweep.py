"""A sweep from end to end: check the grid, extract what is missing, and run what is left."""

from collections.abc import Sequence
from contextlib import ExitStack, nullcontext
from functools import cached_property, partial
from importlib import import_module
from typing import TYPE_CHECKING

from couq_dist.compute.backend import Device, resolve_device
from couq_dist.data.digests import deferred_hashing
from couq_dist.data.features import ImageFeatures
from couq_dist.data.loading import embed_missing
from couq_dist.data.sources.downloads import may_download
from couq_dist.engine.cluster.startup import is_embedded, ray_session
from couq_dist.engine.extraction import embed_on_ray
from couq_dist.engine.hashing import hashing_on_workers
from couq_dist.engine.output_lock import locked
from couq_dist.engine.progress import ProgressDisplay
from couq_dist.engine.search import check_search, run_search
from couq_dist.engine.trial_run import begin_run, end_run
from couq_dist.engine.watching import Watcher, Watchers
from couq_dist.errors import UserError
from couq_dist.experiment.config import ConfigLike, SweepConfig, load_config
from couq_dist.experiment.plan import Plan, errors_located, make_plan
from couq_dist.io.location import Location, Place
from couq_dist.results.run import Results
from couq_dist.results.store import ResultStore

if TYPE_CHECKING:
    from couq_dist.engine.node_copies import NodeCopies
    from couq_dist.engine.trackers import Tracking


def sweep(
    config: ConfigLike,
    *,
    output: Place | None = None,
    address: str | None = None,
    overrides: Sequence[str] = (),
    progress: bool = True,
    watchers: Sequence[Watcher] = (),
    in_process: bool = False,
) -> Results:
    """Run whatever the output folder lacks of a config's grid, and return the grid's results.

    A mistake in the config or the data raises UserError before any trial runs. A trial that fails
    raises nothing: its row has the status "failed", and the next sweep tries it again.

    Parameters
    ----------
    config : path, dict or SweepConfig
        A YAML file, or the same fields.
    output : path or URI, optional
        In place of the config's `output`.
    address : str, optional
        A cluster to join, as HOST:PORT or "auto". Without one, this uses the Ray that the caller
        has connected, or else embeds one for as long as it runs.
    overrides : sequence of str
        Each a `KEY=VALUE`, as for `--set`.
    progress : bool
        Whether to show progress on standard error.
    watchers : sequence of Watcher
        Each is told of every iteration, task and trial.
    in_process : bool
        Run the trials one by one in this process, without Ray, so that breakpoints work. The
        results are the same, and the first trial that fails raises its error.

    Examples
    --------
    >>> sweep("my.yaml", overrides=["seeds=[0, 1]"]).leaderboard()  # doctest: +SKIP
    """
    if in_process and address:
        raise UserError("--in-process runs without Ray. Leave it out, or leave out --address.")
    loaded = load_config(config, overrides, output)
    with ProgressDisplay(lines_only=in_process) as display, ExitStack() as session:
        watcher = Watchers([*watchers, display] if progress else watchers)
        return _Sweep(loaded, address, in_process, watcher, session).run()


def plan_sweep(
    config: ConfigLike,
    *,
    output: Place | None = None,
    address: str | None = None,
    overrides: Sequence[str] = (),
) -> Plan:
    """Check a sweep and list its trials, without running or storing any.

    A search is checked, and its trials are not listed.

    Parameters
    ----------
    config, output, address, overrides : as for `sweep`.

    Examples
    --------
    >>> print(plan_sweep("my.yaml"))  # doctest: +SKIP
    """
    loaded = load_config(config, overrides, output)
    with ExitStack() as session:
        session.callback(may_download.reset, may_download.set(False))
        plan = _Sweep(loaded, address, False, Watchers([]), session).check()
    with errors_located(loaded):
        for features in plan.pending_features:
            features.check()
    return plan


class _Sweep:
    """One call of `sweep`. What it starts, Ray included, starts at first need and ends with it."""

    def __init__(
        self,
        config: SweepConfig,
        address: str | None,
        in_process: bool,
        watcher: Watchers,
        session: ExitStack,
    ) -> None:
        self._config, self._address, self._in_process = config, address, in_process
        self._watcher, self._session = watcher, session
        self._on_a_cluster = not in_process and not is_embedded(address)

    def check(self) -> Plan:
        plan = self._plan(self._config)
        if self._config.search:
            check_search(self._config, self._config.search)
        return plan

    def run(self) -> Results:
        if self._on_a_cluster:
            self._session.enter_context(hashing_on_workers(self._watcher.noted))
        with nullcontext() if self._in_process else deferred_hashing():
            config, plan = self._config, self.check()
        with errors_located(config, "output"):
            self._session.enter_context(locked(Location.of(config.output)))
        if self._on_a_cluster:
            from couq_dist.engine.metrics import Metrics

            self._watcher.checked()
            self._watcher.all.insert(0, self._session.enter_context(Metrics()))
        if config.trackers and self._in_process:
            self._watcher.noted("The trackers are Tune's, and get nothing from --in-process.")
        if any(isinstance(f, ImageFeatures) and f.is_provisional for f in plan.pending_features):
            # The workers hash a bucket's images as they embed them, and the keys follow from that.
            self._extract_on_ray(plan)
            plan = self._plan(config)
        if config.search:
            plan = self._plan(
                run_search(
                    config,
                    config.search,
                    lambda grid: self._run(self._plan(grid)).rows(),
                    self._watcher.noted,
                )
            )
        return self._run(plan)

    def _plan(self, config: SweepConfig) -> Plan:
        output, feature_store = Location.of(self._config.output), config.feature_store
        if self._on_a_cluster or not output.is_local:
            feature_store = feature_store or str(output / "features")
        done = ResultStore(config.output).finished()
        plan = make_plan(config, self._device, feature_store, done)
        if plan.pending and self._on_a_cluster:
            from couq_dist.engine.cluster.placement import require_room

            require_room(plan)
        return plan

    def _run(self, plan: Plan) -> Results:
        trackers = self._trackers if plan.pending and not self._in_process else []
        if plan.pending and self._on_a_cluster:
            from couq_dist.engine.cluster.placement import wait_for_a_worker

            with errors_located(plan.config):
                wait_for_a_worker(plan.device, self._watcher.noted)
        store = begin_run(plan)
        self._watcher.started(plan)
        if plan.pending and self._in_process:
            self._run_in_process(plan)
        elif plan.pending:
            self._run_on_ray(plan, trackers)
        end_run(plan)
        return Results(store.location)

    def _run_in_process(self, plan: Plan) -> None:
        from couq_dist.engine.in_process import run_in_process

        for features in plan.pending_features:
            embed_missing(
                features, plan.device, partial(self._watcher.embedded, plan.title(features))
            )
        run_in_process(plan, self._watcher)

    def _run_on_ray(self, plan: Plan, trackers: Sequence["Tracking"]) -> None:
        self._extract_on_ray(plan)
        from couq_dist.engine.grid import run_grid

        run_grid(plan, self._node_copies, self._watcher, trackers)

    def _extract_on_ray(self, plan: Plan) -> None:
        self._connect()
        from couq_dist.engine.cluster.placement import require_room

        require_room(plan)
        for features in plan.pending_features:
            progress = partial(self._watcher.embedded, plan.title(features))
            with errors_located(plan.config):
                embed_on_ray(features, plan.device, progress, self._watcher.noted)

    def _connect(self) -> None:
        prints = bool(self._config.own_parts)
        import_tune = partial(import_module, "couq_dist.engine.grid")
        self._session.enter_context(
            ray_session(self._address, worker_output=prints, meanwhile=import_tune)
        )

    @cached_property
    def _device(self) -> Device:
        """Only a cluster is asked what it has: on this machine, a finished sweep starts no Ray."""
        if not self._on_a_cluster:
            with errors_located(self._config):
                return resolve_device(self._config.device)
        from couq_dist.engine.cluster.placement import declared_device

        self._connect()
        return declared_device(self._config.device)

    @cached_property
    def _node_copies(self) -> "NodeCopies":
        from couq_dist.engine.node_copies import NodeCopies

        copies = NodeCopies(self._config.output)
        # An embedded node takes its files with it.
        return self._session.enter_context(copies) if self._on_a_cluster else copies

    @cached_property
    def _trackers(self) -> list["Tracking"]:
        if not self._config.trackers:
            return []
        from couq_dist.engine.trackers import Tracking

        with errors_located(self._config, "trackers"):
            return [Tracking(t, self._config, self._watcher.noted) for t in self._config.trackers]
