"""`couq extract`"""

import sys
from typing import Annotated, Literal

import typer


def extract(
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
    device: Literal["auto", "cpu", "cuda"] = "auto",
    label_column: Annotated[str | None, typer.Option(metavar="NAME")] = None,
    image_column: Annotated[str | None, typer.Option(metavar="NAME")] = None,
    id_column: Annotated[str | None, typer.Option(metavar="NAME")] = None,
    feature_store: Annotated[
        str | None,
        typer.Option(metavar="DIR", help="A folder or URI that keeps every embedding for reuse."),
    ] = None,
    address: Annotated[
        str | None,
        typer.Option(metavar="RAY", help="Join this Ray cluster instead of starting Ray here."),
    ] = None,
) -> None:
    """Embed images, and write a table of id, label and embedding."""
    from couq_dist.data.backbone import Backbone
    from couq_dist.data.source import Source
    from couq_dist.engine import extraction as engine

    columns = {"label_column": label_column, "image_column": image_column, "id_column": id_column}
    try:
        rows = engine.extract(
            Source.of(source, **columns),
            output,
            Backbone(name=backbone, weights=weights, image_size=image_size, precision=precision),
            store=feature_store,
            device=device,
            address=address,
        )
    except KeyboardInterrupt:
        print("Interrupted. The same command carries on from here.", file=sys.stderr)
        raise typer.Exit(130) from None
    print(f"Wrote {rows:,} embeddings to {output}", file=sys.stderr)
