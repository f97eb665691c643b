"""`couq extract`"""

from typing import Annotated, Literal

import typer

import couq_dist
from couq_dist.cli.options import COLUMNS, Device, RayAddress, on_ctrl_c, say, shared, source_in


@shared(COLUMNS, without=["embedding_column"])
def extract(
    context: typer.Context,
    source: Annotated[
        str,
        typer.Argument(
            help="A folder of images, a CSV manifest, image Parquet, or a built-in data set's name."
        ),
    ],
    output: Annotated[str, typer.Option(metavar="FILE.parquet", help="The table to write.")],
    backbone: Annotated[
        str, typer.Option(metavar="NAME", help="Any timm name, or swav_resnet50.")
    ] = "vit_small_patch16_224.dino",
    weights: Annotated[
        str | None, typer.Option(metavar="FILE", help="A checkpoint for that architecture.")
    ] = None,
    image_size: Annotated[
        int | None, typer.Option(min=8, max=2048, help="In place of the weights' own size.")
    ] = None,
    precision: Annotated[
        Literal["auto", "float32", "float16", "bfloat16", "int8"],
        typer.Option(help="auto is float32 on a CPU, and float16 on a GPU."),
    ] = "auto",
    multi_block: Annotated[
        bool,
        typer.Option(
            "--multi-block", help="Add features of three earlier blocks: four times the width."
        ),
    ] = False,
    white_level: Annotated[
        int | None,
        typer.Option(
            min=1, max=65535, help="The value that is white in images of more than 8 bits."
        ),
    ] = None,
    device: Device = "auto",
    feature_store: Annotated[
        str | None,
        typer.Option(metavar="DIR", help="A folder or URI that keeps every embedding for reuse."),
    ] = None,
    address: RayAddress = None,
) -> None:
    """Embed images, and write a table of id, label and embedding."""
    images = source_in(context, source)
    network = couq_dist.Backbone(
        name=backbone,
        weights=weights,
        image_size=image_size,
        precision=precision,
        multi_block=multi_block,
        white_level=white_level,
    )
    with on_ctrl_c():
        rows = couq_dist.extract(
            images, output, network, store=feature_store, device=device, address=address
        )
    say(f"Wrote {rows:,} embeddings to {output}")
