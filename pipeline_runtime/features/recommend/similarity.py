"""Which items go together: for each item, its nearest few, learnt from a sample of the entities."""

import itertools

import numpy as np
from scipy.linalg import cho_factor, cho_solve
from scipy.sparse import csr_array, vstack

from pipeline_runtime.features.keys import Ints
from pipeline_runtime.features.recommend.pairs import Pairs
from pipeline_runtime.objectives.recommend import best

_NEIGHBOURS = 100
_ITEMS_OF_ENTITY = 300  # its newest. Its share of the work grows as their square
_CORE_ITEMS = 2500  # EASE inverts a matrix of this many rows and columns
_PENALTY = 300  # EASE's, on the squares of its weights
_SHRINKAGE = 20  # in entities, so that two rare items do not look alike by chance
_PRODUCTS = 100_000_000  # of two items of one entity, for all the rare items together
_PRODUCTS_AT_ONCE = 4_000_000


def _ease(had: csr_array, core: Ints) -> csr_array:
    """Each item's weights in a ridge regression of every other on the rest (Steck, 2019)."""
    own = had[:, core]
    identity = np.eye(len(core), dtype=np.float32)
    inverse = cho_solve(cho_factor((own.T @ own).toarray() + _PENALTY * identity), identity)
    weights = -inverse / np.diag(inverse)
    np.fill_diagonal(weights, 0)
    count = min(_NEIGHBOURS, len(core))
    rows = np.arange(len(core)).repeat(count)
    columns = np.argpartition(-weights, count - 1, 1)[:, :count].ravel()
    return csr_array(
        (weights[rows, columns].clip(0), (core[rows], core[columns])), (had.shape[1],) * 2
    )


def _cosine(had: csr_array, is_core: np.ndarray) -> csr_array:
    """For the pairs in which one item, or both, are outside the core."""
    sizes = np.diff(had.indptr).astype(np.int64)
    sizes = sizes[: int(np.searchsorted(np.cumsum(sizes**2), _PRODUCTS)) + 1]
    had = had[: len(sizes)]
    by_item, norms = had.T.tocsr(), np.sqrt(had.sum(0) + _SHRINKAGE, dtype=np.float32)
    work = np.cumsum(by_item @ sizes)
    cuts = np.searchsorted(work, np.arange(0, work[-1], _PRODUCTS_AT_ONCE))
    blocks = []
    for start, stop in itertools.pairwise(np.unique([0, *cuts, len(work)])):
        both = (by_item[start:stop] @ had).tocoo()
        own = start + both.row
        # One entity that had both is no sign of anything.
        at = np.flatnonzero(
            (both.data > 1) & (own != both.col) & ~(is_core[own] & is_core[both.col])
        )
        scores = (both.data[at] - 1) / (norms[own[at]] * norms[both.col[at]])
        kept = best(own[at], scores, _NEIGHBOURS // 2)[0]
        blocks.append(
            csr_array((scores[kept], (both.row[at[kept]], both.col[at[kept]])), both.shape)
        )
    return vstack(blocks, "csr")


def neighbours(sample: Pairs) -> csr_array:
    """Items by items. The commonest go by EASE, and the long tail by cosine."""
    had = (sample.matrix(sample.decayed(120), _ITEMS_OF_ENTITY) > 0).astype(np.float32)
    is_core = np.zeros(had.shape[1], bool)
    is_core[np.argsort(-had.sum(0), kind="stable")[:_CORE_ITEMS]] = True
    found = _ease(had, np.flatnonzero(is_core))
    return found if is_core.all() or not had.nnz else found + _cosine(had, is_core)
