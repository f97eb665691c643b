"""Exact nearest neighbours by inner product, without an n × n matrix."""

from array_api_compat import array_namespace

from couq_dist.compute.backend import Array, blocks

_FOLD = 8


def _largest(values: Array, k: int) -> Array:
    """The columns of each row's k largest values, largest first.

    With the columns dealt into groups, the k largest lie in the k groups with the largest
    maxima. A pass at memory speed thus replaces most of a sort.
    """
    xp = array_namespace(values)
    rows, width = values.shape
    if k == 1:
        return xp.argmax(values, axis=1)[:, None]
    if width <= 2 * _FOLD * k:
        return xp.argsort(-values, axis=1, stable=False)[:, : min(k, width)]
    groups = width // _FOLD
    maxima = values[:, :groups]
    for start in range(groups, groups * _FOLD, groups):
        maxima = xp.maximum(maxima, values[:, start : start + groups])
    members = _largest(maxima, k)[:, :, None] + xp.arange(_FOLD) * groups
    rest = xp.broadcast_to(xp.arange(groups * _FOLD, width), (rows, width % _FOLD))
    columns = xp.concat([xp.reshape(members, (rows, k * _FOLD)), rest], axis=1)
    return _pick(columns, _largest(_pick(values, columns), k))


def _pick(values: Array, columns: Array) -> Array:
    """Each row's values at its own `columns`."""
    xp = array_namespace(values)
    flat = columns + xp.arange(values.shape[0])[:, None] * values.shape[1]
    return xp.reshape(xp.take(xp.reshape(values, (-1,)), xp.reshape(flat, (-1,))), columns.shape)


def nearest(queries: Array, references: Array, k: int) -> tuple[Array, Array]:
    """Each query's k largest inner products, and their rows: two (n, ≤ k) arrays, best first."""
    xp = array_namespace(queries)
    similarities, rows = [], []
    for block in blocks(queries, references.shape[0]):
        products = block @ references.T
        rows.append(_largest(products, k))
        similarities.append(_pick(products, rows[-1]))
    return xp.concat(similarities), xp.concat(rows)
