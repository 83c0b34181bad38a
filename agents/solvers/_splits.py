"""A tree's choices as binary splits, and the sparsity of Newton's system in their logits.

An information set with k actions becomes k - 1 splits. By the chain rule of entropy this leaves the
QRE as it is, and it gives one free logit a split, with no constraint. Split j has the *branches* 2j
and 2j + 1; with N splits in all, branches 2N and 2N + 1 stand for each seat's start.
"""

from typing import NamedTuple

import numpy as np

from ...envs.checks import Bools, Floats, Ints, affordable
from ...envs.trees.nodes import Nodes
from ..jit import kernel, readonly

#: The most multiplications that one factorisation may take.
MAX_WORK = 2e11


class Splits(NamedTuple):
    """What kernels know of a tree. Each split comes after the one above it, and player 0's come first."""

    first_1: int  # player 1's first split
    above: Ints  # (N,), the branch that leads to each split
    inner: Ints  # (N,), the same within one information set, and 2N at its top
    slots: Ints  # (size,), the branch of each flat action; 2N for a lone action and 2N + 1 for an illegal one
    ends: Ints  # (leaves, 3): each seat's last branch, and their cell in the links, or one past the last
    chance: Floats  # (leaves,)
    # A link is a pair of splits, one of each seat, with a leaf under both. Its four cells are pairs of
    # their branches. A row: the splits, the first cell one split up for each seat, and the factor's entry.
    links: Ints
    # The factor is a lower triangle, stored by columns in the order of elimination.
    order: Ints  # (N,), the split of each column
    starts: Ints  # (N + 1,)
    rows: Ints
    # The same entries by rows: each one's column and its place there.
    row_starts: Ints
    across: Ints


def splits_of(tree: Nodes) -> Splits:
    """The tree's splits, worked out once."""
    if "splits" not in tree.cache:
        tree.cache["splits"] = _analyse(tree)
    splits: Splits = tree.cache["splits"]
    return splits


def _analyse(tree: Nodes) -> Splits:
    first_1, second = (int(legal.sum()) - len(legal) for legal in tree.legal)
    count = first_1 + second
    above, inner = np.empty((2, count), dtype=np.int64)
    slots, ends = [], []
    for seat, legal in enumerate(tree.legal):
        branch, slot = _halve(legal, tree.entries[seat], seat * first_1, 2 * count + seat, above, inner)
        slots.append(slot)
        ends.append(branch[tree.sequences[seat, tree.leaves]])

    # Links are the leaves' last splits, and every pair above one of those.
    up = np.append(above // 2, count)
    keys = np.unique((ends[0] // 2 * count + ends[1] // 2)[np.maximum(*ends) < 2 * count])
    for seat in (1, 0):
        found = [keys]
        while len(found[-1]):
            i, j = np.divmod(found[-1], count)
            i, j = (i, up[j]) if seat else (up[i], j)
            new = np.unique((i * count + j)[np.maximum(i, j) < count])
            found.append(new[keys[np.searchsorted(keys, new)] != new] if len(keys) else new)
            affordable("solving this tree", 400.0 * sum(map(len, found)))
        keys = np.unique(np.concatenate(found))
    i, j = np.divmod(keys, max(count, 1))

    def cell(own: Ints, other: Ints) -> Ints:
        link = np.searchsorted(keys, own // 2 * count + other // 2)
        return np.where(np.maximum(own, other) < 2 * count, 4 * link + own % 2 * 2 + other % 2, 4 * len(keys))

    # A split has no more links than the one above it, so this order clears subgames before their roots.
    degree = np.bincount(np.concatenate([i, j]), minlength=count)
    order = np.lexsort((-np.arange(count), degree))
    rank = np.argsort(order)
    low, high = np.minimum(rank[i], rank[j]), np.maximum(rank[i], rank[j])
    by_row = np.argsort(high)
    pattern = (np.searchsorted(high[by_row], np.arange(count + 1)), low[by_row])
    sizes = np.zeros(count, dtype=np.int64)
    _fill(*pattern, sizes, np.empty(0, np.uint32), np.empty((0, 2), np.uint32))
    if (work := np.sum(sizes.astype(float) ** 2) / 2) > MAX_WORK:
        raise ValueError(
            f"the tree is too large to solve: a Newton step needs {work:.1e} multiplications, and the "
            f"limit is {MAX_WORK:.0e}; merge information sets or actions"
        )
    affordable("solving this tree", 40.0 * sizes.sum())
    starts = np.append(0, np.cumsum(sizes))
    rows, across = np.empty(starts[-1], np.uint32), np.empty((starts[-1], 2), np.uint32)
    row_starts = _fill(*pattern, starts[:-1].copy(), rows, across)
    entry = np.searchsorted(np.repeat(np.arange(count), sizes) * count + rows, low * count + high)

    links = np.stack([i, j, cell(above[i], 2 * j), cell(2 * i, above[j]), entry], axis=1)
    before = (above, inner, np.concatenate(slots), np.stack([*ends, cell(*ends)], axis=1))
    after = (links, order, starts, rows, row_starts, across)
    packed = [readonly(array.astype(np.uint32, copy=False)) for array in (*before, *after)]
    packed.insert(len(before), readonly(tree.reach[tree.leaves]))
    return Splits(first_1, *packed)


@kernel
def _halve(
    legal: Bools, entries: Ints, split: int, start: int, above: Ints, inner: Ints
) -> tuple[Ints, Ints]:
    """Split one seat's actions in halves, from `split` on. Returns each sequence's branch, and the slots."""
    count, width = legal.shape
    top = 2 * len(above)
    branches, slots = np.empty(count * width + 1, np.int64), np.empty(count * width, np.int64)
    actions, groups = np.empty(width, np.int64), np.empty((2 * width, 3), np.int64)
    branches[-1] = start
    for point in range(count):
        size = 0
        for k in range(point * width, (point + 1) * width):
            slots[k] = top + 1
            if legal[point, k - point * width]:
                actions[size] = k
                size += 1
        groups[0, 0], groups[0, 1], groups[0, 2] = 0, size, branches[entries[point]]
        end = 1
        for group in range(2 * size - 1):
            low, high, branch = groups[group, 0], groups[group, 1], groups[group, 2]
            if high - low == 1:
                branches[actions[low]], slots[actions[low]] = branch, branch if group else top
                continue
            above[split], inner[split], middle = branch, branch if group else top, (low + high) // 2
            groups[end, 0], groups[end, 1], groups[end, 2] = low, middle, 2 * split
            groups[end + 1, 0], groups[end + 1, 1], groups[end + 1, 2] = middle, high, 2 * split + 1
            split, end = split + 1, end + 2
    return branches, slots


@kernel
def _fill(starts: Ints, columns: Ints, next_free: Ints, rows: Ints, across: Ints) -> Ints:
    """Find the factor's entries by the elimination tree, advancing `next_free` for each one in a column.

    With empty `rows` they are only counted. Returns where each row starts in `across`.
    """
    count = len(next_free)
    parent, seen, row_starts = np.empty(count, np.int64), np.empty(count, np.int64), np.empty_like(starts)
    found = row_starts[0] = 0
    for row in range(count):
        parent[row], seen[row] = -1, row
        for k in range(starts[row], starts[row + 1]):
            column = columns[k]
            while seen[column] != row:
                if len(rows):
                    rows[next_free[column]] = row
                    across[found, 0], across[found, 1] = column, next_free[column]
                next_free[column] += 1
                found += 1
                seen[column] = row
                if parent[column] < 0:
                    parent[column] = row
                column = parent[column]
        row_starts[row + 1] = found
    return row_starts
