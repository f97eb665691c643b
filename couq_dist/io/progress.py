"""Progress on standard error: bars in a terminal, and plain lines in a log."""

import time
from datetime import timedelta
from typing import Self

from rich.console import Console
from rich.progress import BarColumn, Progress, TaskID, TextColumn, TimeElapsedColumn

from couq_dist.io.text import printable

_SECONDS_BETWEEN_LINES = 10
_SECONDS_TO_ESTIMATE = 5


class ProgressBars:
    def __init__(self) -> None:
        self._console = Console(stderr=True, markup=False, highlight=False, emoji=False)
        self._is_live = self._console.is_terminal or self._console.is_jupyter
        self._bars = Progress(
            TextColumn("{task.description}", markup=False),
            BarColumn(),
            TextColumn("{task.fields[count]}"),
            TimeElapsedColumn(),
            TextColumn("{task.fields[left]}"),
            console=self._console,
            refresh_per_second=2,
            redirect_stdout=False,
        )
        self._stages: dict[str, TaskID] = {}
        self._last_line = time.monotonic()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        if self._bars.live.is_started:
            self._bars.stop()

    def embedded(self, what: str, done: int, total: int) -> None:
        self.show(f"Embedding {what}", done, done, total)

    def show(self, stage: str, progress: float, done: int, total: int) -> None:
        now, count = time.monotonic(), f"{done:,}/{total:,}"
        if stage not in self._stages:
            if self._is_live:
                self._bars.start()
            self._stages[stage] = self._bars.add_task(
                printable(stage), count=count, left="", head_start=0
            )
        bar = self._bars.tasks[self._stages[stage]]
        if not bar.fields["head_start"]:  # until the first progress, workers are starting
            self._bars.update(bar.id, began=now, head_start=progress)
        # The mean pace since then: trials differ too much for a recent one.
        gained, spent = progress - bar.fields["head_start"], now - bar.fields["began"]
        left = ""
        if gained > 0 and spent > _SECONDS_TO_ESTIMATE and done < total:
            left = f"{timedelta(seconds=round(spent * (total - progress) / gained))} left"
        self._bars.update(bar.id, completed=progress, total=total, count=count, left=left)
        if not self._is_live and (done == total or now > self._last_line + _SECONDS_BETWEEN_LINES):
            self._last_line = now
            self.say(", ".join(filter(None, [f"{stage}: {count}", left])))

    def say(self, line: str) -> None:
        self._console.print(printable(line), soft_wrap=True)
