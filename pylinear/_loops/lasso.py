# cython: boundscheck=False, wraparound=False, cdivision=True, initializedcheck=False
"""Coordinate descent on a quadratic plus Σ penaltiesⱼ·|wⱼ|. A sweep visits `order` at random."""

import cython
from cython.cimports.libc.math import INFINITY, fabs
from cython.cimports.libc.stdint import int32_t, int64_t
from cython.cimports.pylinear._loops.cpu import prefetch
from cython.cimports.pylinear._loops.rows import Row, Rows, row_at, value_at
from cython.cimports.pylinear._loops.sweep import shuffle

Index = cython.typedef(cython.Py_ssize_t)
Real = cython.fused_type(cython.float, cython.double)

FLAT = cython.declare(cython.const[cython.double], 1e-12)  # the least curvature that is assumed

Feature = cython.struct(
    weight=cython.double,
    gradient=cython.double,  # at the start, without the ridge's part
    penalty=cython.double,
    ridge=cython.double,
    margin=cython.double,  # how far below `penalty` a projection takes the gradient
    mean=cython.double,  # of the column, weighted by D; it is the offset until `measure`
    variance=cython.double,  # Σ D·(x − mean)²
    overlap=cython.double,  # Σ D times the stored entries
    low=cython.double,  # the range that one step may reach
    high=cython.double,
    last=cython.double,  # the weight before the last extrapolation, and after it
    extrapolated=cython.double,
)
FEATURE_FIELDS = [
    *("weight", "gradient", "penalty", "ridge", "margin", "mean", "variance", "overlap"),
    *("low", "high", "last", "extrapolated"),
]
# A projection starts when a gradient is within this part of its margin of the penalty. What the
# other projections then add to that gradient seldom takes it over.
GUARD = cython.declare(cython.const[cython.double], 0.3)
# The most of a sweep's move that is repeated. With more, the noise of a random order builds up.
MOMENTUM = cython.declare(cython.const[cython.double], 0.97)
# Side by side and narrow, since a sweep's time goes on fetching them.
Sample = cython.struct(
    curvature=cython.float,  # D
    weighted=cython.float,  # D times the score's change through stored entries
)


def descend_on_gram(
    gram: Rows,
    diagonal: cython.const[cython.double][::1],
    penalties: cython.const[cython.double][::1],
    w: cython.double[::1],
    gradient: cython.double[::1],
    order: int32_t[::1],
    max_sweeps: Index,
    enough: cython.double,
):
    """The quadratic's Hessian is `gram`, and its `gradient` is kept up to date.

    Returns the number of sweeps, and whether the last met no violation of optimality over `enough`.
    """
    position: Index
    n_sweeps: Index = 0
    largest: cython.double = INFINITY
    with cython.nogil:
        while largest > enough and n_sweeps < max_sweeps:
            n_sweeps, largest = n_sweeps + 1, 0
            shuffle(cython.address(order[0]), order.shape[0], n_sweeps)
            for position in range(order.shape[0]):
                j: Index = order[position]
                largest = max(largest, _violation(w[j], gradient[j], penalties[j]))
                new: cython.double = _minimiser(w[j], gradient[j], diagonal[j], penalties[j])
                if new != w[j]:
                    gram.add(j, new - w[j], cython.address(gradient[0]))
                    w[j] = new
    return n_sweeps, largest <= enough


@cython.final
@cython.cclass
class Sweeper:
    """The Hessian is XᵀDX. Column j of X is row `features[j]` of its block, plus an offset.

    `fetch(b)` gives the block of the columns from `bounds[b]` up to `bounds[b + 1]`, as sparse rows
    with int32 indices. An `order` must list one block's columns after another's, and is shuffled
    only within each block. `table` has a row of `Feature` for each column, and
    `samples` a row of `Sample` for each of X's rows, in multiples of `unit` and with `weighted` 0.

    XᵀDX is the Hessian of the centred columns plus ΣD·mean·meanᵀ. A sweep feels only the part
    `stiffness` of that last term, and for the rest takes the scores' mean to stay at `anchor`.
    """

    fetch: object
    bounds: cython.const[int64_t][::1]
    block: Index
    columns: Rows  # of that block
    features: cython.const[int64_t][::1]
    table: cython.double[:, ::1]
    samples = cython.declare(object, visibility="readonly")
    first: cython.pointer[Sample]
    unit = cython.declare(cython.double, visibility="readonly")
    total_curvature = cython.declare(cython.double, visibility="readonly")
    # The mean change of the scores, weighted by D: through stored entries, and in all.
    stored_mean = cython.declare(cython.double, visibility="public")
    mean = cython.declare(cython.double, visibility="public")
    anchor = cython.declare(cython.double, visibility="public")
    stiffness = cython.declare(cython.double, visibility="public")
    last_stored_mean: cython.double
    last_mean: cython.double
    streak: Index  # of extrapolations since the last turn
    n_sweeps = cython.declare(Index, visibility="public")

    def __init__(self, fetch, bounds, features, table, samples, unit, total_curvature):
        self.fetch, self.bounds, self.block = fetch, bounds, -1
        self.features, self.table = features, table
        self.samples, self.unit = samples, unit
        self.total_curvature, self.stiffness = total_curvature, 1
        view: cython.float[:, ::1] = samples
        self.first = cython.cast(cython.pointer[Sample], cython.address(view[0, 0]))

    @property
    def felt_mean(self):
        """The mean score's change, as the sweeps see it."""
        return self.anchor + self.stiffness * (self.mean - self.anchor)

    @cython.cfunc
    @cython.inline
    @cython.nogil
    @cython.exceptval(check=False)
    def feature(self, j: Index) -> cython.pointer[Feature]:
        return cython.cast(cython.pointer[Feature], cython.address(self.table[j, 0]))

    @cython.cfunc
    @cython.inline
    @cython.nogil
    @cython.exceptval(check=False)
    def column(self, j: Index) -> Row:
        return row_at(self.columns, self.features[j])

    def read(self, block: Index):
        self.columns = None  # or two blocks would be held at once
        self.columns, self.block = self.fetch(block), block

    def measure(self, reach: cython.double, first: Index, start: Index, stop: Index):
        """Fill in these features of the block that was read, counted from its `first`.

        None of them will move a score by more than `reach`.
        """
        j: Index
        p: Index
        start, stop = first + start, first + stop
        with cython.nogil:
            for j in range(start, stop):
                self.columns.prefetch_entries(self.features[min(j + 4, stop - 1)])
                column: Row = self.column(j)
                feature = self.feature(j)
                overlap: cython.double = 0
                square: cython.double = 0
                largest: cython.double = 0
                for p in range(column.length):
                    value: cython.double = value_at(cython.address(column), p)
                    weighted: cython.double = value * self.first[column.indices[p]].curvature
                    largest = max(largest, fabs(value))
                    overlap += weighted
                    square += weighted * value
                radius: cython.double = reach / (largest + fabs(feature.mean))
                feature.low, feature.high = feature.weight - radius, feature.weight + radius
                feature.overlap = self.unit * overlap
                stored_mean: cython.double = feature.overlap / self.total_curvature
                feature.variance = max(self.unit * square - feature.overlap * stored_mean, 0)
                feature.mean += stored_mean

    def sweep(self, order: int32_t[::1]):
        """Minimise over each weight. Returns Σ diagonal·change², at most twice the decrease."""
        with cython.nogil:
            energy: cython.double = self.descend(order)
        return energy

    def accelerate(
        self, order: int32_t[::1], count: Index, enough: cython.double, previous: cython.float[::1]
    ):
        """Up to `count` sweeps with Nesterov's extrapolation, and whether one returned `enough`.

        `previous` starts as zeros, and keeps each row's `weighted` from call to call.
        """
        is_done: cython.bint = False
        with cython.nogil:
            for _ in range(count):
                if self.has_turned():
                    self.streak = min(self.streak, 1)
                self.extrapolate(min(self.streak / (self.streak + 2.0), MOMENTUM), previous)
                self.streak += 1
                is_done = self.descend(order) <= enough
                if is_done:
                    break
        return is_done

    def project(self, order: int32_t[::1]):
        """Bring each gradient that is near or above its penalty to its margin below.

        Returns the most by which a gradient exceeded its penalty.
        """
        position: Index
        stop: Index = 0
        excess: cython.double = 0
        with cython.nogil:
            self.n_sweeps += 1
            for position in range(order.shape[0]):
                if position == stop:
                    stop = self.begin_block(order, position)
                j: Index = self.visit(order, position, stop)
                feature, gradient = self.feature(j), self.gradient(j)
                excess = max(excess, fabs(gradient) - feature.penalty)
                if fabs(gradient) > feature.penalty - GUARD * feature.margin:
                    aim: cython.double = max(feature.penalty - feature.margin, 0)
                    self.move(j, feature.weight + _minimiser(0, gradient, self.diagonal(j), aim))
        return excess

    @cython.cfunc
    @cython.nogil
    @cython.exceptval(-1, check=True)
    def descend(self, order: int32_t[::1]) -> cython.double:
        position: Index
        stop: Index = 0
        energy: cython.double = 0
        self.n_sweeps += 1
        for position in range(order.shape[0]):
            if position == stop:
                stop = self.begin_block(order, position)
            j: Index = self.visit(order, position, stop)
            feature, diagonal = self.feature(j), self.diagonal(j)
            best = _minimiser(feature.weight, self.gradient(j), diagonal, feature.penalty)
            change: cython.double = self.move(j, best)
            energy += diagonal * change * change
        return energy

    @cython.cfunc
    @cython.nogil
    @cython.exceptval(-1)
    def begin_block(self, order: int32_t[::1], start: Index) -> Index:
        """Read the block of the feature at `start`, shuffle its features, and return their end."""
        block: Index = 0
        stop: Index = start
        while self.bounds[block + 1] <= order[start]:
            block += 1
        while stop < order.shape[0] and order[stop] < self.bounds[block + 1]:
            stop += 1
        if block != self.block:
            with cython.gil:
                self.read(block)
        shuffle(cython.address(order[start]), stop - start, self.n_sweeps)
        return stop

    @cython.cfunc
    @cython.inline
    @cython.nogil
    @cython.exceptval(check=False)
    def visit(self, order: int32_t[::1], position: Index, stop: Index) -> Index:
        """The feature at this position; those that follow it before `stop` are prefetched."""
        last: Index = stop - 1
        far: Index = order[min(position + 8, last)]
        prefetch(self.feature(far))
        prefetch(cython.address(self.feature(far).high))
        self.columns.prefetch_start(self.features[far])
        self.columns.prefetch_entries(self.features[order[min(position + 3, last)]])
        return order[position]

    @cython.cfunc
    @cython.inline
    @cython.nogil
    @cython.exceptval(check=False)
    def gradient(self, j: Index) -> cython.double:
        feature = self.feature(j)
        column: Row = self.column(j)
        stored: cython.double = self.unit * (
            _overlap(column.doubles, column, self.first)
            if column.doubles
            else _overlap(column.singles, column, self.first)
        )
        felt_mean: cython.double = self.anchor + self.stiffness * (self.mean - self.anchor)
        return (
            feature.gradient
            + feature.ridge * feature.weight
            + (stored - feature.overlap * self.stored_mean)
            + self.total_curvature * feature.mean * felt_mean
        )

    @cython.cfunc
    @cython.inline
    @cython.nogil
    @cython.exceptval(check=False)
    def diagonal(self, j: Index) -> cython.double:
        feature = self.feature(j)
        of_mean: cython.double = self.total_curvature * feature.mean * feature.mean
        return max(feature.variance + self.stiffness * of_mean + feature.ridge, FLAT)

    @cython.cfunc
    @cython.inline
    @cython.nogil
    @cython.exceptval(check=False)
    def move(self, j: Index, weight: cython.double) -> cython.double:
        """Set the weight, as far as it can reach, and return its change."""
        feature = self.feature(j)
        weight = min(max(weight, feature.low), feature.high)
        change: cython.double = weight - feature.weight
        if change != 0:
            column: Row = self.column(j)
            if column.doubles:
                _add(column.doubles, column, change, self.first)
            else:
                _add(column.singles, column, change, self.first)
            feature.weight = weight
            self.stored_mean += change * feature.overlap / self.total_curvature
            self.mean += change * feature.mean
        return change

    @cython.cfunc
    @cython.nogil
    @cython.exceptval(check=False)
    def has_turned(self) -> cython.bint:
        """Whether the last sweep went against the move as a whole (O'Donoghue and Candès, 2015)."""
        j: Index
        total: cython.double = 0
        for j in range(self.table.shape[0]):
            feature = self.feature(j)
            move: cython.double = feature.weight - feature.last
            total += self.diagonal(j) * move * (feature.weight - feature.extrapolated)
        return total < 0

    @cython.cfunc
    @cython.nogil
    @cython.exceptval(check=False)
    def extrapolate(self, momentum: cython.double, previous: cython.float[::1]) -> cython.void:
        """Go on by this part of the move since the last call."""
        j: Index
        for j in range(self.table.shape[0]):
            feature = self.feature(j)
            feature.extrapolated = feature.weight + momentum * (feature.weight - feature.last)
            feature.last, feature.weight = feature.weight, feature.extrapolated
        for j in range(previous.shape[0]):
            weighted: cython.float = self.first[j].weighted
            self.first[j].weighted += cython.cast(cython.float, momentum) * (weighted - previous[j])
            previous[j] = weighted
        stored_mean, mean = self.stored_mean, self.mean
        self.stored_mean += momentum * (stored_mean - self.last_stored_mean)
        self.mean += momentum * (mean - self.last_mean)
        self.last_stored_mean, self.last_mean = stored_mean, mean


@cython.cfunc
@cython.inline
@cython.nogil
@cython.exceptval(check=False)
def _overlap(
    values: cython.pointer[cython.const[Real]], column: Row, samples: cython.pointer[Sample]
) -> cython.double:
    sums = cython.declare(cython.double[4], [0, 0, 0, 0])
    p: Index
    lane: Index
    for p in range(0, column.length - 3, 4):
        for lane in range(4):
            sums[lane] += values[p + lane] * samples[column.indices[p + lane]].weighted
    for p in range(column.length - column.length % 4, column.length):
        sums[0] += values[p] * samples[column.indices[p]].weighted
    return (sums[0] + sums[1]) + (sums[2] + sums[3])


@cython.cfunc
@cython.inline
@cython.nogil
@cython.exceptval(check=False)
def _add(
    values: cython.pointer[cython.const[Real]],
    column: Row,
    change: cython.double,
    samples: cython.pointer[Sample],
) -> cython.void:
    p: Index
    for p in range(column.length):
        sample: cython.pointer[Sample] = samples + column.indices[p]
        sample.weighted += cython.cast(cython.float, change * values[p]) * sample.curvature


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
