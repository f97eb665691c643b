"""The largest model that is fitted. Past these, a mistake is likelier than a need."""

from couq_dist.errors import UserError

MOST_CLASSES = 10_000
MOST_DIMENSIONS = 16_384


def check_class_count(count: int, origin: str) -> None:
    if count > MOST_CLASSES:
        raise UserError(
            f"{origin} would give the model {count:,} classes, and the limit is {MOST_CLASSES:,}. "
            "Check that the labels are classes, and not ids or measurements."
        )


def check_width(width: int, origin: str) -> None:
    if width > MOST_DIMENSIONS:
        raise UserError(
            f"{origin} has {width:,} values a sample, and the limit is {MOST_DIMENSIONS:,}. "
            "Give a backbone's pooled embeddings, not pixels or feature maps."
        )
