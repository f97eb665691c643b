"""The `couq` command. Each command imports what it needs when it runs, so that help is quick."""

import errno
import io
import os
import sys
from typing import Annotated, Any

import typer

from couq_dist.cli.adapt import adapt
from couq_dist.cli.cache import cache
from couq_dist.cli.classes import classes
from couq_dist.cli.evaluate import evaluate
from couq_dist.cli.export import export
from couq_dist.cli.extract import extract
from couq_dist.cli.fit import add, fit
from couq_dist.cli.jobs import follow, jobs, stop, submit
from couq_dist.cli.options import say
from couq_dist.cli.predict import predict
from couq_dist.cli.report import report
from couq_dist.cli.results import results
from couq_dist.cli.scan import scan
from couq_dist.cli.sweep import sweep
from couq_dist.cli.versions import prune, restore
from couq_dist.data.embedding.allocator import keep_freed_memory
from couq_dist.errors import UserError

_PANELS: dict[str, list[Any]] = {
    "Experiments": [sweep, extract, results, report, cache],
    "On a cluster": [submit, jobs, follow, stop],
    "On your own data": [fit, predict, scan, adapt, add, evaluate, classes, export, restore, prune],
}

app = typer.Typer(no_args_is_help=True, add_completion=False, pretty_exceptions_enable=False)
for panel, commands in _PANELS.items():
    for command in commands:
        app.command(rich_help_panel=panel)(command)


def _print_version(wanted: bool) -> None:
    if wanted:
        from importlib.metadata import version

        print(version("couq-dist"))
        raise typer.Exit


@app.callback()
def _options(
    version: Annotated[
        bool, typer.Option("--version", callback=_print_version, help="Print the version.")
    ] = False,
) -> None:
    """Continual open-world learning: find new classes, ask for a few labels, forget nothing."""


def main() -> None:
    if isinstance(sys.stdout, io.TextIOWrapper):  # class names must survive any locale
        sys.stdout.reconfigure(encoding="utf-8", errors="backslashreplace")
    keep_freed_memory()
    try:
        try:
            app(prog_name="couq")
        finally:
            sys.stdout.flush()
    except UserError as error:
        say(f"couq: {error}")
        sys.exit(2)
    except OSError as error:
        if error.errno not in (errno.EPIPE, errno.ENOSPC, errno.EDQUOT, errno.EFBIG):
            raise
        os.dup2(os.open(os.devnull, os.O_WRONLY), 1)  # or Python's last flush would fail too
        if error.errno == errno.EPIPE:
            sys.exit(141)
        say(f"couq: Cannot write {error.filename or 'the output'}: {error.strerror}.")
        sys.exit(2)


if __name__ == "__main__":
    main()
