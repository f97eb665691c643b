"""Ray's Jobs API, with time limits, and with errors that say what to do."""

import asyncio
import queue
import threading
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from functools import cached_property
from typing import Any
from urllib.parse import urlsplit

import aiohttp
import ray
import requests

from couq_dist.engine.cluster.internals import job_client
from couq_dist.engine.cluster.startup import environment
from couq_dist.engine.jobs.runtime_env import staged
from couq_dist.errors import UserError

SECONDS_TO_ANSWER = 60
UNDER_WAY = ("PENDING", "RUNNING")
_SECONDS_OF_SILENCE = 2


class Dashboard:
    def __init__(self, address: str) -> None:
        if "@" in address or "?" in address:
            raise UserError("--address holds a credential. Put the token in RAY_AUTH_TOKEN.")
        # A link copied from the browser ends in the page, after a "#".
        self.url = (address if "://" in address else f"http://{address}").split("#")[0].rstrip("/")
        if urlsplit(self.url).scheme not in ("http", "https"):
            raise UserError(
                f"--address {address}: give the dashboard's URL, such as http://127.0.0.1:8265."
            )

    @cached_property
    def _client(self) -> Any:
        # Ray prefers this variable, and then RAY_ADDRESS, to the address that it is given.
        with environment({"RAY_API_SERVER_ADDRESS": self.url}):
            return job_client(self.url, timeout=(10, SECONDS_TO_ANSWER))

    def submit(
        self,
        job_id: str,
        command: str,
        files: Mapping[str, bytes],
        metadata: dict[str, str],
        runtime_env: Mapping[str, Any],
    ) -> None:
        """Run a command on the head, with this package, in a folder that holds these files."""
        with self._asking(), staged(files, runtime_env) as whole:
            client = self._client
            try:
                client.submit_job(
                    entrypoint=command, submission_id=job_id, runtime_env=whole, metadata=metadata
                )
            except (ValueError, TypeError) as error:
                raise UserError(f"--runtime-env: {error}") from None

    def job(self, job_id: str) -> dict[str, Any]:
        with self._asking():
            return self._client.get_job_info(job_id).model_dump(mode="json")

    def forget(self, job_id: str) -> None:
        with self._asking():
            self._client.delete_job(job_id)

    def jobs(self) -> list[dict[str, Any]]:
        with self._asking():
            return [job.model_dump(mode="json") for job in self._client.list_jobs()]

    def log(self, job_id: str) -> str:
        with self._asking():
            return self._client.get_job_logs(job_id)

    def tail(self, job_id: str) -> Iterator[str]:
        """The log from its start as it grows, until the job is over or the connection is cut.

        Neither end means that all of it has come: only `log` can say that.
        """
        pieces, loop = queue.SimpleQueue[str | None](), asyncio.new_event_loop()

        async def receive() -> None:
            async for piece in self._client.tail_job_logs(job_id):
                pieces.put(piece)

        def run() -> None:
            try:
                with suppress(asyncio.CancelledError, aiohttp.ClientError, OSError, RuntimeError):
                    loop.run_until_complete(task)
            finally:
                pieces.put(None)

        task = loop.create_task(receive())
        thread = threading.Thread(target=run, daemon=True)  # a notebook's own has a loop already
        thread.start()
        try:
            while True:
                try:
                    if (piece := pieces.get(timeout=_SECONDS_OF_SILENCE)) is None:
                        return
                    yield piece
                except queue.Empty:  # A stalled connection is silent too.
                    if self.job(job_id)["status"] not in UNDER_WAY:
                        return
        finally:
            loop.call_soon_threadsafe(task.cancel)
            thread.join()
            loop.close()

    def stop(self, job_id: str) -> None:
        with self._asking():
            self._client.stop_job(job_id)

    @contextmanager
    def _asking(self) -> Iterator[None]:
        try:
            yield
        except ray.exceptions.AuthenticationError:
            raise UserError(
                f"The cluster at {self.url} needs its own token: set RAY_AUTH_TOKEN to it. "
                "For a cluster with no authentication, set RAY_AUTH_MODE=disabled."
            ) from None
        except (ConnectionError, requests.ConnectionError, requests.Timeout) as error:
            raise UserError(
                f"No Ray dashboard answers at {self.url}. Check the address (the port is usually "
                "8265), and any `kubectl port-forward`. A running sweep does not depend on either."
            ) from error
        except (requests.RequestException, RuntimeError, KeyError) as error:
            raise UserError(
                f"{self.url} did not answer as a Ray dashboard does: {error}"
            ) from error
