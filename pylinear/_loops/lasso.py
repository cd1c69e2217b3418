# cython: boundscheck=False, wraparound=False, cdivision=True, initializedcheck=False
"""Coordinate descent on a quadratic plus Σ penaltiesⱼ·|wⱼ|. A sweep visits `order` at random."""

import cython
from cython.cimports.libc.math import fabs
from cython.cimports.libc.stdint import int32_t, int64_t, uint8_t, uint64_t
from cython.cimports.pylinear._loops.rows import Row, Rows
from cython.cimports.pylinear._loops.sweep import shuffle

Index = cython.typedef(cython.Py_ssize_t)

FLAT = cython.declare(cython.const[cython.double], 1e-12)  # the least curvature that is assumed

Feature = cython.struct(
    weight=cython.double,
    gradient=cython.double,  # at the start; `measure` takes the ridge's part out
    penalty=cython.double,
    offset=cython.double,
    ridge=cython.double,
    diagonal=cython.double,
    overlap=cython.double,  # Σ D times the stored entries
    low=cython.double,  # the range that one step may reach
    high=cython.double,
    last=cython.double,  # the weight before the last extrapolation, and after it
    extrapolated=cython.double,
)
N_FEATURE_FIELDS = 11
# Side by side and narrow, since a sweep's time goes on fetching them.
Sample = cython.struct(
    curvature=cython.float,  # D
    weighted=cython.float,  # D times the score's change through stored entries
)


def sweep_gram(
    gram: Rows,
    diagonal: cython.const[cython.double][::1],
    penalties: cython.const[cython.double][::1],
    w: cython.double[::1],
    gradient: cython.double[::1],
    order: int32_t[::1],
    seed: uint64_t,
):
    """The quadratic's Hessian is `gram`, and its `gradient` is kept up to date.

    Returns the largest violation of optimality that was met.
    """
    position: Index
    largest: cython.double = 0
    with cython.nogil:
        shuffle(cython.address(order[0]), order.shape[0], 1, seed)
        for position in range(order.shape[0]):
            j: Index = order[position]
            largest = max(largest, _violation(w[j], gradient[j], penalties[j]))
            new: cython.double = _minimiser(w[j], gradient[j], diagonal[j], penalties[j])
            if new != w[j]:
                gram.add(j, new - w[j], cython.address(gradient[0]))
                w[j] = new
    return largest


def keep_rows(
    columns: Rows,
    features: cython.const[int64_t][::1],
    is_kept: cython.const[uint8_t][::1],
    values: cython.double[::1],
    indices: int32_t[::1],
    starts: int64_t[::1],
):
    """Copy the entries that these features have in kept rows. The outputs need a spare place."""
    j: Index
    p: Index
    size: Index = 0
    with cython.nogil:
        for j in range(features.shape[0]):
            column: Row = columns.row(features[j])
            for p in range(column.length):
                values[size], indices[size] = column.doubles[p], column.indices[p]
                size += is_kept[column.indices[p]]
            starts[j + 1] = size


@cython.final
@cython.cclass
class Columns:
    """The Hessian is XᵀDX, where feature j is row j of `columns` plus a constant offset.

    `columns` is sparse, with float64 values and int32 indices. `table` has a row of `Feature` for
    each of `features`, and `samples` a row of `Sample` for each of X's rows, in multiples of `unit`
    and with `weighted` 0.
    """

    columns: Rows
    features: cython.const[int64_t][::1]
    table: cython.double[:, ::1]
    samples: cython.float[:, ::1]
    unit: cython.double
    total_curvature: cython.double
    total_weighted: cython.double
    common_change: cython.double  # of every score, through offsets
    last_total: cython.double
    last_common: cython.double

    def __init__(self, columns, features, table, samples, unit, total_curvature):
        self.columns, self.features, self.table = columns, features, table
        self.samples, self.unit, self.total_curvature = samples, unit, total_curvature

    @cython.cfunc
    @cython.inline
    @cython.nogil
    @cython.exceptval(check=False)
    def feature(self, j: Index) -> cython.pointer[Feature]:
        return cython.cast(cython.pointer[Feature], cython.address(self.table[j, 0]))

    def measure(self, reach: cython.double, start: Index, stop: Index):
        """Fill in these features, so that none of them moves a score by more than `reach`."""
        j: Index
        p: Index
        with cython.nogil:
            for j in range(start, stop):
                column: Row = self.columns.row(self.features[j])
                feature = self.feature(j)
                overlap: cython.double = 0
                square: cython.double = 0
                largest: cython.double = 0
                for p in range(column.length):
                    weighted: cython.double = column.doubles[p] * self.samples[column.indices[p], 0]
                    largest = max(largest, fabs(column.doubles[p]))
                    overlap += weighted
                    square += weighted * column.doubles[p]
                overlap, square = self.unit * overlap, self.unit * square
                square += feature.offset * (2 * overlap + feature.offset * self.total_curvature)
                feature.diagonal, feature.overlap = max(square + feature.ridge, FLAT), overlap
                feature.gradient -= feature.ridge * feature.weight
                radius: cython.double = reach / (largest + fabs(feature.offset))
                feature.low, feature.high = feature.weight - radius, feature.weight + radius

    def sweep(self, order: int32_t[::1], seed: uint64_t):
        """Returns Σ diagonal·change², which is at most twice the decrease."""
        position: Index
        p: Index
        size: Index = order.shape[0]
        energy: cython.double = 0
        samples = cython.cast(cython.pointer[Sample], cython.address(self.samples[0, 0]))
        with cython.nogil:
            shuffle(cython.address(order[0]), size, 1, seed)
            for position in range(size):
                self.columns.prefetch_start(self.features[order[min(position + 6, size - 1)]])
                self.columns.prefetch_entries(self.features[order[min(position + 2, size - 1)]])
                column: Row = self.columns.row(self.features[order[position]])
                feature = self.feature(order[position])
                total: cython.double = (
                    self.total_weighted + self.common_change * self.total_curvature
                )
                gradient: cython.double = feature.gradient + self.unit * _overlap(column, samples)
                gradient += self.common_change * feature.overlap + feature.offset * total
                old: cython.double = feature.weight
                gradient += feature.ridge * old
                best: cython.double = _minimiser(old, gradient, feature.diagonal, feature.penalty)
                feature.weight = min(max(best, feature.low), feature.high)
                change: cython.double = feature.weight - old
                if change != 0:
                    for p in range(column.length):
                        sample: cython.pointer[Sample] = samples + column.indices[p]
                        rise: cython.double = change * column.doubles[p] * sample.curvature
                        sample.weighted += cython.cast(cython.float, rise)
                    self.total_weighted += change * feature.overlap
                    self.common_change += change * feature.offset
                    energy += feature.diagonal * change * change
        return energy

    def has_turned(self):
        """Whether the last sweep went against the move as a whole (O'Donoghue and Candès, 2015)."""
        j: Index
        total: cython.double = 0
        for j in range(self.table.shape[0]):
            feature = self.feature(j)
            move: cython.double = feature.weight - feature.last
            total += feature.diagonal * move * (feature.weight - feature.extrapolated)
        return total < 0

    def extrapolate(self, momentum: cython.double, last_weighted: cython.float[::1]):
        """Go on by this part of the move since the last call, which left `last_weighted`."""
        j: Index
        with cython.nogil:
            for j in range(self.table.shape[0]):
                feature = self.feature(j)
                feature.extrapolated = feature.weight + momentum * (feature.weight - feature.last)
                feature.last, feature.weight = feature.weight, feature.extrapolated
            for j in range(last_weighted.shape[0]):
                weighted: cython.float = self.samples[j, 1]
                self.samples[j, 1] += cython.cast(cython.float, momentum) * (
                    weighted - last_weighted[j]
                )
                last_weighted[j] = weighted
        total, common = self.total_weighted, self.common_change
        self.total_weighted += momentum * (total - self.last_total)
        self.common_change += momentum * (common - self.last_common)
        self.last_total, self.last_common = total, common


@cython.cfunc
@cython.inline
@cython.nogil
@cython.exceptval(check=False)
def _overlap(column: Row, samples: cython.pointer[Sample]) -> cython.double:
    sums = cython.declare(cython.double[4], [0, 0, 0, 0])
    p: Index
    lane: Index
    for p in range(0, column.length - 3, 4):
        for lane in range(4):
            sums[lane] += column.doubles[p + lane] * samples[column.indices[p + lane]].weighted
    for p in range(column.length - column.length % 4, column.length):
        sums[0] += column.doubles[p] * samples[column.indices[p]].weighted
    return (sums[0] + sums[1]) + (sums[2] + sums[3])


@cython.cfunc
@cython.inline
@cython.nogil
@cython.exceptval(check=False)
def _minimiser(
    weight: cython.double, gradient: cython.double, curvature: cython.double, penalty: cython.double
) -> cython.double:
    unprojected: cython.double = curvature * weight - gradient
    return (unprojected - min(max(unprojected, -penalty), penalty)) / curvature


@cython.cfunc
@cython.inline
@cython.nogil
@cython.exceptval(check=False)
def _violation(
    weight: cython.double, gradient: cython.double, penalty: cython.double
) -> cython.double:
    if weight == 0:
        return fabs(gradient) - penalty
    return fabs(gradient + (penalty if weight > 0 else -penalty))
