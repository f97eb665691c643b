"""`couq cache`"""

from typing import Annotated

import typer
from rich.filesize import decimal

import couq_dist
from couq_dist.cli.options import say


def cache(
    feature_store: Annotated[
        str | None, typer.Option(metavar="DIR", help="A folder or URI, in place of your cache.")
    ] = None,
    prune: Annotated[
        bool, typer.Option("--prune", help="Drop damaged files, and merge small ones.")
    ] = False,
    remove: Annotated[
        list[str] | None,
        typer.Option(metavar="NAME", help="Drop an entry, a backbone's, or `all`. Repeatable."),
    ] = None,
    older_than: Annotated[
        float | None,
        typer.Option(metavar="DAYS", min=0, help="Drop entries that have not grown for so long."),
    ] = None,
) -> None:
    """Show the stored embeddings, or prune them."""
    from couq_dist.data.store import FeatureStore
    from couq_dist.io.text import printable, table_text

    if prune or remove or older_than is not None:
        freed = couq_dist.prune_cache(feature_store, remove=remove or (), older_than=older_than)
        say(f"Freed {decimal(freed)}.")
    entries, root = couq_dist.cache_contents(feature_store), FeatureStore.at(feature_store).root
    rows = [
        [e.name, printable(e.holds), f"{e.written:%Y-%m-%d}", f"{e.files:,}", decimal(e.size)]
        for e in entries
    ]
    if rows:
        print(table_text(["Name", "Holds", "Written"], ["Files", "Size"], rows))
    say(f"{root} holds {decimal(sum(entry.size for entry in entries))}.")
    if (root / "downloads").exists():
        say(f"Downloaded data sets are in {root / 'downloads'}, which is never pruned.")
