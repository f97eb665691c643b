"""`couq extract`"""

from typing import Annotated, Literal

import typer

import couq_dist
from couq_dist.cli.options import DATA, Device, RayAddress, given, on_ctrl_c, say, shared, source_in


@shared(DATA, without=["embedding_column", "images"])
def extract(
    context: typer.Context,
    source: Annotated[
        str,
        typer.Argument(
            help="A folder or archive of images, a manifest, or a built-in data set's name."
        ),
    ],
    output: Annotated[str, typer.Option(metavar="FILE.parquet", help="The table to write.")],
    backbone: Annotated[
        str, typer.Option(metavar="NAME", help="Any timm name, or swav_resnet50.")
    ] = "vit_small_patch16_224.dino",
    precision: Annotated[
        Literal["auto", "float32", "float16", "bfloat16", "int8"],
        typer.Option(help="auto is float32 on a CPU, and float16 on a GPU."),
    ] = "auto",
    device: Device = "auto",
    feature_store: Annotated[
        str | None,
        typer.Option(metavar="DIR", help="A folder or URI that keeps every embedding for reuse."),
    ] = None,
    address: RayAddress = None,
) -> None:
    """Embed images, and write a table of id, label and embedding."""
    images = source_in(context, source)
    details = given(context, ["weights", "image_size", "multi_block", "white_level"])
    network = couq_dist.Backbone(name=backbone, precision=precision, **details)
    with on_ctrl_c():
        rows = couq_dist.extract(
            images, output, network, store=feature_store, device=device, address=address
        )
    say(f"Wrote {rows:,} embeddings to {output}")
