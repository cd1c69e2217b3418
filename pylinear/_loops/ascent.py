# cython: boundscheck=False, wraparound=False, cdivision=True, initializedcheck=False
"""The order in which dual coordinate ascent visits rows; a subclass supplies the step."""

import cython
from cython.cimports.libc.math import INFINITY
from cython.cimports.libc.stdint import int32_t, uint64_t
from cython.cimports.pylinear._loops.cpu import dispatched, prefetch
from cython.cimports.pylinear._loops.rows import Row, column_at, row_at, value_at
from cython.cimports.pylinear._loops.sweep import look_ahead, shuffle

Index = cython.typedef(cython.Py_ssize_t)

EAGER = cython.declare(cython.double, 4)  # times the mean rise earns a row another visit
CACHE_BYTES = cython.declare(Index, 1 << 20)  # larger weights are worth prefetching


@cython.cclass
class Ascent:
    def bind(self, W: cython.double[:, ::1], active, eager, rises):
        """W may have spare columns. The other arrays have a place for each row."""
        self.W, self.weights = cython.address(W[0, 0]), W
        self.stride, self.is_wide = W.shape[1], 8 * W.shape[0] * W.shape[1] > CACHE_BYTES
        self.active, self.eager, self.rises = active, eager, rises

    def read(self, X, places: cython.const[int32_t][::1] | None = None):
        """Step on the rows of X from now on. With `places`, row i is its row `places[i]`."""
        self.X = self.added = None
        if X is not None:
            self.X, self.added = X.with_bias(X.bias).rows, X.with_bias(X.bias).rows
            self.kept_places = places
            if places is not None:
                self.X.places = self.added.places = cython.address(places[0])
            self.added.bias *= self.bias_damping

    def damp_steps(self, damping: cython.const[cython.float][::1] | None, bias_damping):
        """Steps will add this part of each stored column of a row, and this part of its bias."""
        self.kept_damping, self.bias_damping, self.damping = damping, bias_damping, cython.NULL
        if damping is not None:
            self.damping = cython.address(damping[0])
        if self.X is not None:
            self.added.bias = bias_damping * self.X.bias

    @cython.cfunc
    @cython.nogil
    @cython.exceptval(check=False)
    def prefetch(self, far: Index, near: Index) -> cython.void:
        """Fetch the state of row `far`, and whatever the entries of row `near` point to."""

    @cython.cfunc
    @cython.nogil
    @cython.exceptval(check=False)
    def prefetch_weights(self, i: Index, column: Index) -> cython.void:
        row: Row = row_at(self.X, i)
        p: Index
        for p in range(row.length if self.is_wide else 0):
            prefetch(self.W + column_at(cython.address(row), p) * self.stride + column)
        for p in range(row.length if self.is_wide and self.damping else 0):
            prefetch(self.damping + column_at(cython.address(row), p))

    @cython.cfunc
    @cython.nogil
    @cython.exceptval(check=False)
    def add(self, i: Index, column: Index, scale: cython.double) -> cython.void:
        """Add its damping of scale·xᵢ to a column of W."""
        if self.stride == 1 and not self.damping:
            self.added.add(i, scale, self.W)
        else:
            self.added.add_strided(i, scale, self.damping, self.W + column, self.stride)

    @cython.cfunc
    @cython.nogil
    @cython.exceptval(check=False)
    def add_lanes(self, i: Index, scales: cython.p_const_double) -> cython.void:
        """The same for every column of W, each with a scale of its own."""
        if self.damping:
            _add_damped(self, i, scales)
        else:
            self.added.add_many(i, scales, self.stride, self.W, False)

    @cython.cfunc
    @cython.nogil
    @cython.exceptval(check=False)
    def step(self, i: Index, threshold: cython.double) -> Step:  # noqa: F821
        """Maximise over row i's duals. It stays active unless held by more than `threshold`."""
        return Step(0, 0, 0, False)  # noqa: F821

    def total_gain(self, start: Index, stop: Index):
        """These rows' part of the dual objective plus ½‖W‖², for a piecewise quadratic loss."""
        raise NotImplementedError

    def sweep(self, threshold: cython.double, seed: uint64_t):
        """Step on each active row, then again on the few that rose most.

        Returns the dual's rise, the duality gap as seen on the way, and the largest gradient.
        """
        position: Index
        size: Index = self.n_active
        rise: cython.double = 0
        gap: cython.double = 0
        largest: cython.double = 0
        active: cython.pointer[int32_t] = cython.address(self.active[0])
        with cython.nogil:
            shuffle(active, size, seed)
            self.n_active = 0
            for position in range(size):
                far: Index = look_ahead(self.X, active, position, size)
                self.prefetch(far, active[min(position + 1, size - 1)])
                step = self.step(active[position], threshold)
                rise, gap, largest = rise + step.rise, gap + step.gap, max(largest, step.gradient)
                active[self.n_active] = active[position]
                self.rises[self.n_active] = cython.cast(cython.float, step.rise)
                self.n_active += step.is_active
            rise += self.revisit(size, EAGER * rise / size)
        return rise, gap, largest

    @cython.cfunc
    @cython.nogil
    @cython.exceptval(check=False)
    def revisit(self, size: Index, least: cython.double) -> cython.double:
        """Spend up to `size` steps on rows for as long as each rises by more than `least`.

        Nearly equal rows with opposite labels undo each other's steps, and need thousands.
        """
        position: Index
        n_eager: Index = 0
        rise: cython.double = 0
        eager: cython.pointer[int32_t] = cython.address(self.eager[0])
        for position in range(self.n_active):
            eager[n_eager] = self.active[position]
            n_eager += self.rises[position] > least
        while 0 < n_eager <= size:
            count: Index = n_eager
            size, n_eager = size - count, 0
            for position in range(count):
                far: Index = look_ahead(self.X, eager, position, count)
                self.prefetch(far, eager[min(position + 1, count - 1)])
                step = self.step(eager[position], INFINITY)
                rise += step.rise
                eager[n_eager] = eager[position]
                n_eager += step.rise > least / EAGER
        return rise


@cython.cfunc
@cython.nogil
@cython.exceptval(check=False)
def _add_damped(ascent: Ascent, i: Index, scales: cython.p_const_double) -> dispatched:
    row: Row = row_at(ascent.X, i)
    stride: Index = ascent.stride
    p: Index
    for p in range(row.length):
        j: Index = column_at(cython.address(row), p)
        value: cython.double = ascent.damping[j] * value_at(cython.address(row), p)
        _add_multiple(value, scales, stride, ascent.W + j * stride)
    if ascent.X.bias:
        _add_multiple(ascent.added.bias, scales, stride, ascent.W + ascent.X.n_stored * stride)


@cython.cfunc
@cython.inline
@cython.nogil
@cython.exceptval(check=False)
def _add_multiple(
    value: cython.double, scales: cython.p_const_double, size: Index, w: cython.p_double
) -> cython.void:
    sums = cython.declare(cython.double[4])
    lane: Index
    for _ in range(size // 4):
        for lane in range(4):  # all loads before any store, or overlap could not be ruled out
            sums[lane] = w[lane] + value * scales[lane]
        for lane in range(4):
            w[lane] = sums[lane]
        w += 4
        scales += 4
    for lane in range(size % 4):
        w[lane] += value * scales[lane]
