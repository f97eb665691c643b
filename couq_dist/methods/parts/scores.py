"""A task's score from a classifier's outputs."""

from couq_dist.compute.backend import Flags, Floats


def lead(outputs: Floats, is_new: Flags) -> Floats:
    """The best new class's output less the best old one's. With no new class, 0 stands for it."""
    best_new = outputs[:, is_new].max(axis=1) if is_new.any() else 0
    return best_new - outputs[:, ~is_new].max(axis=1)
