"""Sweeps on a cluster, from a machine that reaches nothing but its dashboard."""

import json
import re
import secrets
import time
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from datetime import UTC, datetime
from importlib.metadata import version
from typing import TYPE_CHECKING

from couq_dist.engine.jobs.dashboard import Dashboard
from couq_dist.engine.jobs.events import events, for_a_terminal
from couq_dist.errors import UserError, suggest
from couq_dist.io.keys import content_key
from couq_dist.io.location import Place
from couq_dist.results.store import Row, place_of

if TYPE_CHECKING:
    from couq_dist.experiment.config import ConfigLike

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
    ) -> Job:
        """Start a sweep, or resume it, and return once the cluster has checked it.

        Only the config and the modules of its methods are sent: its paths are the cluster's.
        If this very sweep is running already, that job is returned.
        """
        from couq_dist.experiment.config import load_config
        from couq_dist.experiment.plan import check_methods, user_modules

        if job_id is not None and not re.fullmatch(r"\w[\w.-]*", job_id, re.ASCII):
            raise UserError(f"--job-id {job_id!r}: use letters, digits, '.', '_' and '-'.")
        loaded = load_config(config, overrides, output)
        check_methods(loaded)
        fields = loaded.model_dump(mode="json") | {"folder": "methods"}
        files = {f"methods/{name}": source for name, source in user_modules(loaded).items()}
        request = content_key(fields | {"origin": None}, {n: s.hex() for n, s in files.items()})
        if existing := self._existing(job_id, loaded.output, request):
            return existing
        files["sweep.json"] = json.dumps(
            {"version": version("couq-dist"), "config": fields}
        ).encode()
        slug = re.sub(r"\W+", "-", loaded.name, flags=re.ASCII).strip("-")[:40] or "sweep"
        job_id = job_id or f"{slug}-{secrets.token_hex(3)}"
        self._dashboard.submit(
            job_id,
            f"python -m {_DRIVER} sweep.json",
            files,
            metadata={"sweep": loaded.name, "output": loaded.output, "request": request},
            variables={**_GENTLE_STOP, "RAY_COLOR_PREFIX": "0"},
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
            raise UserError(
                f"{self._dashboard.url} knows no job {job!r}. "
                f"{suggest(job, known) if known else 'It has run no sweep since its head started.'}"
            )
        return known[job]

    def results(self, job: str) -> list[Row]:
        """A row for each trial, as in the sweep's output."""
        found, log = self._look(self.job(job).id)
        rows = {place_of(row): row for some in events(log, "trials") for row in some}
        if not rows:
            self._raise_refusal(log)
            raise UserError(
                f"Job {found.id} has listed no trial so far, and its status is {found.status}. "
                "`couq follow` shows its log."
            )
        return list(rows.values())

    def follow(self, job: str) -> Iterator[str]:
        """The job's log in whole lines, from its start until it ends. A refusal is a UserError."""
        shown = 0
        for current, log in self._watch(self.job(job).id):
            end = len(log) if current.is_over else log.rfind("\n") + 1
            yield for_a_terminal(log[shown:end])
            shown = end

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
        if re.search(r"No module named '?couq_dist", log):
            raise UserError(
                f"The cluster at {self._dashboard.url} lacks couq-dist {version('couq-dist')}. "
                "Run its nodes on the image of k8s/Dockerfile, or install it on each."
            )
