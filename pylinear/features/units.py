"""`--scale auto`: whether columns are in different units, and a scale for those that are.

A column's deviations are its values' distances from its median, other than 0. All that is measured
comes from their quantiles, so a few outliers change nothing.
"""

import numpy as np

from pylinear.arrays import Array
from pylinear.features.scaling import ROUNDING_NOISE, Scaling, Summary, reciprocal
from pylinear.matrix import Sparse

SAMPLE_SIZE = 2000
COMMON_SHARE = (
    0.25  # of the rows; a column that varies in fewer is rare, as a word or an edge pixel
)
MANY_RARE = 100  # columns; so many are one vocabulary or one picture, and no table's measurements
# Columns share a unit if their sizes are within this ratio. Beside a vocabulary, whose own sizes
# vary widely, a column must stand out by more.
SAME_UNIT, SAME_UNIT_AS_WORDS = 4, 30
NEARLY_ALL = 0.98
# A deviation is an outlier if it is this many times as large as this share of them.
OUTLIER_RATIO, ORDINARY_SHARE = 10, 0.9
# A long tail belongs to its column, so the standard deviation leaves out only what is that many
# times as large as all but a few deviations too, or else this many times the ordinary ones.
FEW_SHARE, FEW, GROSS_RATIO = 0.005, 5, 300
LEAST_SHARE = 0.05  # a rarer column is scaled as if it were this common, so as not to magnify it


@np.errstate(over="ignore", invalid="ignore")
def automatic(sample: Sparse, summary: Summary) -> Scaling | None:
    """None if the columns may stay as they are. `summary` is of all rows."""
    n_rows, n_columns = sample.shape
    if _has_rows_of_one_length(sample):
        return None
    is_entry = sample.values != 0
    counts = np.bincount(sample.indices, is_entry, n_columns)
    ones = np.bincount(sample.indices, np.abs(sample.values) == 1, n_columns)
    is_measured = (ones < NEARLY_ALL * counts) & summary.varies
    is_rare = is_measured & (counts < COMMON_SHARE * n_rows)
    has_words = np.count_nonzero(is_rare) >= MANY_RARE
    columns = np.flatnonzero(is_measured & ~is_rare if has_words else is_measured)
    medians, sizes, spreads, shares = _measure(sample, columns)
    scale = np.ones(n_columns)
    if has_words:
        is_counted = is_rare[sample.indices] & is_entry
        entries = np.abs(sample.values[is_counted])
        unit = float(np.median(entries))
        has_outgrown = sizes > SAME_UNIT_AS_WORDS * summary.magnitude[is_rare].mean()
        changed, factors = columns[has_outgrown], unit * reciprocal(spreads[has_outgrown])
    else:
        # 0/1 columns have the size 1, unless they are mere traces, as at the edge of a picture.
        varying = ones[~is_measured & summary.varies].sum() >= LEAST_SHARE * n_rows
        if _share_a_unit(sizes, shares >= COMMON_SHARE, bool(varying)):
            return None
        unseen = (counts == 0) & (summary.magnitude > 1)
        scale[unseen] = 1 / summary.magnitude[unseen]
        changed, factors = columns[spreads > 0], reciprocal(spreads[spreads > 0])
    if not len(changed):
        return None
    scale[changed], shift = factors, np.zeros(n_columns)
    is_centred = np.isin(columns, changed) & (counts[columns] == n_rows)  # which costs no sparsity
    shift[columns[is_centred]] = -medians[is_centred] * scale[columns[is_centred]]
    return Scaling(scale, shift)


def _has_rows_of_one_length(sample: Sparse) -> bool:
    """As tf-idf and embeddings have; scaling their columns would undo that."""
    squares = sample.row_squares()
    return (
        bool(np.mean(np.abs(squares[squares > 0] - 1) < 0.01) >= NEARLY_ALL)
        if squares.any()
        else True
    )


def _share_a_unit(sizes: Array, is_common: Array, has_flags: bool) -> bool:
    """A rare column may be small, since it has had few chances to be large."""
    largest = max(sizes.max(initial=0), has_flags)
    judged = sizes[is_common] if is_common.any() else sizes[sizes > 0]
    return bool(largest <= SAME_UNIT * judged.min(initial=1 if has_flags else np.inf))


def _measure(sample: Sparse, columns: Array) -> tuple[Array, Array, Array, Array]:
    """Each column's median, its largest ordinary deviation but a few, its standard deviation
    without outliers, and the share of rows in which it deviates."""
    n_rows, places = sample.shape[0], np.full(sample.shape[1], len(columns))
    places[columns] = np.arange(len(columns))
    table = np.zeros((len(columns) + 1, n_rows))
    table[places[sample.indices], np.repeat(np.arange(n_rows), np.diff(sample.starts))] = (
        sample.values
    )
    table = np.sort(table[:-1])
    medians = table[:, n_rows // 2].copy()
    table -= medians[:, None]
    table[np.abs(table) <= ROUNDING_NOISE * np.abs(medians[:, None])] = 0
    deviations, counts = np.sort(np.abs(table)), np.count_nonzero(table, axis=1)

    def quantile(share: float, among: Array) -> Array:
        ranks = n_rows - counts + (share * (among - 1)).astype(int)
        return np.asarray(deviations[np.arange(len(columns)), np.minimum(ranks, n_rows - 1)])

    ordinary = quantile(ORDINARY_SHARE, counts)
    is_ordinary = np.abs(table) <= OUTLIER_RATIO * ordinary[:, None]
    sizes = quantile(NEARLY_ALL, counts - (~is_ordinary).sum(axis=1))
    tails = OUTLIER_RATIO * deviations[:, max(n_rows - 1 - max(int(FEW_SHARE * n_rows), FEW), 0)]
    is_kept = is_ordinary | (np.abs(table) <= np.minimum(tails, GROSS_RATIO * ordinary)[:, None])
    spreads = sizes * np.std(table * reciprocal(sizes)[:, None], axis=1, where=is_kept)
    shares = counts / n_rows
    return (
        medians,
        sizes,
        spreads * np.sqrt(np.maximum(LEAST_SHARE * reciprocal(shares), 1)),
        shares,
    )
