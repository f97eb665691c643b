"""Sweeps on a cluster, from a machine that reaches nothing but its dashboard."""

import json
import os
import re
import secrets
import time
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import Path
from typing import TYPE_CHECKING, Any

from couq_dist.engine.cluster.startup import WORKERS_VARIABLE
from couq_dist.engine.jobs import mirror
from couq_dist.engine.jobs.dashboard import UNDER_WAY, Dashboard
from couq_dist.engine.jobs.events import events, for_a_terminal, whole_lines
from couq_dist.engine.jobs.runtime_env import RuntimeEnv, read_runtime_env
from couq_dist.errors import UserError, suggest
from couq_dist.io.keys import content_key
from couq_dist.io.location import Location, Place

if TYPE_CHECKING:
    from couq_dist.experiment.config import ConfigLike
    from couq_dist.results.schemas import Level, Row

_DRIVER = "couq_dist.engine.jobs.driver"
_SECONDS_FOR_CHECKS = 120
# Ray's SIGTERM ends a driver at once. Ctrl-C lets it store embeddings and print its last rows.
_GENTLE_STOP = {"RAY_JOB_STOP_SIGNAL": "SIGINT", "RAY_JOB_STOP_WAIT_TIME_S": "30"}


@dataclass(frozen=True)
class Job:
    id: str
    sweep: str
    output: str
    status: str  # pending, running, succeeded, failed or stopped
    detail: str  # Ray's own line on that status
    submitted: datetime
    url: str  # its page on the dashboard
    request: str  # equal for jobs of the same config and methods

    @property
    def is_over(self) -> bool:
        return self.status not in ("pending", "running")


class Cluster:
    """The sweeps behind a dashboard's URL.

    The token is Ray's: RAY_AUTH_TOKEN, the file at RAY_AUTH_TOKEN_PATH, or ~/.ray/auth_token.
    Where a method takes a `job`, that is an id, or a sweep's name for its latest job.

    Parameters
    ----------
    address : str
        The dashboard's URL.

    Examples
    --------
    >>> cluster = Cluster("http://127.0.0.1:8265")  # doctest: +SKIP
    >>> job = cluster.submit("sweep.yaml", output="s3://bucket/runs/eurosat")  # doctest: +SKIP
    >>> Results(cluster.fetch(job.id)).leaderboard()  # doctest: +SKIP
    """

    def __init__(self, address: str) -> None:
        self._dashboard = Dashboard(address)

    def submit(
        self,
        config: "ConfigLike",
        *,
        output: Place | None = None,
        overrides: Sequence[str] = (),
        job_id: str | None = None,
        runtime_env: RuntimeEnv | None = None,
    ) -> Job:
        """Start a sweep, or resume it, and return once the cluster has checked it.

        This package, the config and the user's modules are sent; the config's paths are the
        cluster's. `runtime_env` is Ray's, as a dict or a YAML file.
        If this very sweep is running already, that job is returned.
        """
        from couq_dist.experiment.config import load_config
        from couq_dist.experiment.plan import check_methods, user_modules

        if job_id is not None and not re.fullmatch(r"\w[\w.-]*", job_id, re.ASCII):
            raise UserError(f"--job-id {job_id!r}: use letters, digits, '.', '_' and '-'.")
        environment = read_runtime_env(runtime_env)
        loaded = load_config(config, overrides, output)
        check_methods(loaded)
        fields = loaded.model_dump(mode="json") | {"folder": "methods"}
        files = {f"methods/{name}": source for name, source in user_modules(loaded).items()}
        request = content_key(fields | {"origin": None}, {n: s.hex() for n, s in files.items()})
        if existing := self._existing(job_id, loaded.output, request):
            return existing
        files["sweep.json"] = json.dumps(fields).encode()
        variables = {**_GENTLE_STOP, "RAY_COLOR_PREFIX": "0"}
        if workers := os.environ.get(WORKERS_VARIABLE):
            variables[WORKERS_VARIABLE] = workers
        slug = re.sub(r"\W+", "-", loaded.name, flags=re.ASCII).strip("-")[:40] or "sweep"
        job_id = job_id or f"{slug}-{secrets.token_hex(3)}"
        self._dashboard.submit(
            job_id,
            f"python -m {_DRIVER} sweep.json",
            files,
            metadata={"sweep": loaded.name, "output": loaded.output, "request": request},
            runtime_env=environment | {"env_vars": variables | environment.get("env_vars", {})},
        )
        deadline = time.monotonic() + _SECONDS_FOR_CHECKS
        for _, log in self._watch(job_id):
            if any(True for _ in events(log, "checked")) or time.monotonic() > deadline:
                break
        return self.job(job_id)

    def jobs(self) -> list[Job]:
        """The sweeps that this head has seen, oldest first."""
        found = [
            Job(
                id=job["submission_id"],
                sweep=job["metadata"]["sweep"],
                output=job["metadata"]["output"],
                status=job["status"].lower(),
                detail=(job["message"] or "").split(", last available logs")[0],
                submitted=datetime.fromtimestamp(job["start_time"] / 1000, UTC),
                url=f"{self._dashboard.url}/#/jobs/{job['submission_id']}",
                request=job["metadata"]["request"],
            )
            for job in self._dashboard.jobs()
            if job["submission_id"] and _DRIVER in job["entrypoint"]
        ]
        return sorted(found, key=lambda job: job.submitted)

    def job(self, job: str) -> Job:
        jobs = self.jobs()
        known = {each.sweep: each for each in jobs} | {each.id: each for each in jobs}
        if job not in known:
            hint = suggest(job, known) if known else "It has run no sweep since its head started."
            raise UserError(
                f"{self._dashboard.url} knows no job {job!r}. {hint} "
                "For the results of an earlier head's sweep, give its output."
            )
        return known[job]

    def fetch(self, run: str) -> Path:
        """A folder on this machine with the run's results so far, for `Results` and the report.

        `run` is a job, or a sweep's output as the cluster sees it, which serves after a new head
        too. The folder lies in the cache, and each call brings only what has changed.
        """
        from couq_dist.data.store import cache_folder

        job = None if "/" in run else self.job(run)
        output = str(Location.of(job.output if job else run))
        copy = cache_folder() / "runs" / content_key(self._dashboard.url, output)
        request = json.dumps({"output": output, "known": mirror.stamps_in(copy)}).encode()
        job_id = f"fetch-{secrets.token_hex(6)}"
        self._dashboard.submit(
            job_id,
            f"python -m {mirror.__name__} request.json",
            {"request.json": request},
            metadata={},
            runtime_env=self._libraries_of(job),
        )
        while (state := self._dashboard.job(job_id))["status"] in UNDER_WAY:
            time.sleep(0.2)
        log = self._dashboard.log(job_id)
        self._dashboard.forget(job_id)
        self._raise_refusal(log)
        if (stamps := next(events(log, "stamps"), None)) is None:
            raise UserError(f"The cluster could not read {output}: {state['message']}")
        mirror.unpack(copy, events(log, "files"), dict(stamps))
        return copy

    def results(self, job: str, level: "Level" = "trials") -> "list[Row]":
        """A row for each trial, task, iteration or class, as in the sweep's output."""
        from couq_dist.results.run import Results

        return Results(self.fetch(job)).rows(level)

    def follow(self, job: str) -> Iterator[str]:
        """The job's log in whole lines, from its start until it ends. A refusal is a UserError."""
        job_id, shown = self.job(job).id, 0
        for current, log in self._watch(job_id):
            end = len(log) if current.is_over else log.rfind("\n") + 1
            yield for_a_terminal(log[shown:end])
            shown = max(shown, end)
            if not current.is_over:
                for lines in whole_lines(self._dashboard.tail(job_id), shown):
                    yield for_a_terminal(lines)
                    shown += len(lines)

    def stop(self, job: str) -> Job:
        """Stop a sweep, and wait until it has. Finished trials and checkpoints are kept."""
        found = self.job(job)
        self._dashboard.stop(found.id)
        while not (found := self.job(found.id)).is_over:
            time.sleep(0.5)
        return found

    def _existing(self, job_id: str | None, output: str, request: str) -> Job | None:
        """The job that makes a submission needless. Two at once must not share an output."""
        for job in self.jobs():
            if job.id == job_id or (job.output == output and not job.is_over):
                if job.request == request and job_id in (None, job.id):
                    return job
                if job.id == job_id:
                    raise UserError(f"--job-id {job_id}: another sweep has it. Choose a new one.")
                raise UserError(
                    f"Job {job.id} is still writing to {output}. "
                    "Stop it with `couq stop`, or choose another --output."
                )
        return None

    def _libraries_of(self, job: Job | None) -> dict[str, Any]:
        """The packages and variables that a job was given, which its output may need too."""
        given = self._dashboard.job(job.id)["runtime_env"] if job else {}
        return {name: given[name] for name in ("pip", "uv", "conda", "env_vars") if given.get(name)}

    def _look(self, job_id: str) -> tuple[Job, str]:
        job = self.job(job_id)  # first, so that the log of a job that is over is complete
        return job, self._dashboard.log(job_id)

    def _watch(self, job_id: str) -> Iterator[tuple[Job, str]]:
        while True:
            job, log = self._look(job_id)
            yield job, log
            if job.is_over:
                self._raise_refusal(log)
                return
            time.sleep(max(0.5, len(log) / 200_000))  # the whole log comes each time

    def _raise_refusal(self, log: str) -> None:
        for message in events(log, "refused"):
            raise UserError(f"On the cluster: {message}")
        if lacking := re.search(r"^ModuleNotFoundError: No module named '(\w+).*\s*\Z", log, re.M):
            raise UserError(
                f"The cluster at {self._dashboard.url} lacks {lacking[1]}. Run its nodes on the "
                "image of k8s/Dockerfile, install it on each, or name it in a --runtime-env."
            )
