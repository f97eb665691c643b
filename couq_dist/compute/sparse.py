"""A sparse matrix's product with a dense one, which the array API standard lacks."""

from functools import cached_property
from typing import Any

import numpy as np
from array_api_compat import array_namespace, is_cupy_array

from couq_dist.compute.backend import Array, Ints


class SparseRows:
    """The matrix of `shape` with `values` at (`rows`, `columns`). Repeated entries add up."""

    def __init__(self, values: Array, rows: Array, columns: Array, shape: tuple[int, int]) -> None:
        xp = array_namespace(values)
        order = xp.argsort(rows, stable=True)
        starts = xp.searchsorted(xp.take(rows, order), xp.arange(shape[0] + 1))
        self._parts = xp.take(values, order), xp.take(columns, order), starts
        self._shape = shape

    def __matmul__(self, dense: Array) -> Array:
        xp = array_namespace(dense)
        if not is_cupy_array(dense):
            return xp.asarray(self._for_scipy @ np.asarray(dense))
        from torch.nn.functional import embedding_bag
        from torch.utils.dlpack import from_dlpack

        # cuSPARSE adds in a varying order, so that a seed would not fix the result.
        values, columns, starts, table = map(from_dlpack, (*self._parts, dense))
        sums = embedding_bag(columns, table, starts[:-1], mode="sum", per_sample_weights=values)
        return xp.from_dlpack(sums)

    def renumber(self) -> Ints:
        """Give linked rows of this symmetric matrix close numbers, and return their old ones.

        A product then finds the rows that it adds in the CPU's cache. Its sums keep their order.
        """
        from scipy.sparse.csgraph import reverse_cuthill_mckee

        order = reverse_cuthill_mckee(self._for_scipy, symmetric_mode=True)
        moved = self._for_scipy[order]
        self._parts = moved.data, order.argsort()[moved.indices], moved.indptr
        del self._for_scipy
        return order

    @cached_property
    def _for_scipy(self) -> Any:
        from scipy.sparse import csr_array

        return csr_array(tuple(map(np.asarray, self._parts)), shape=self._shape)
