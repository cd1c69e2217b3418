# cython: boundscheck=False, wraparound=False, cdivision=True, initializedcheck=False
"""Coordinate ascent on the dual of multinomial logistic regression, a whole row at a time.

A row of class y has the duals cost·(e_y − p) for some distribution p, and adds cost·H(p) to the
dual objective, where H is the entropy. With reach = cost·‖x‖², its best p is softmax(scores + δ),
where δ minimises the convex function log Σ exp(scores + δ) − p_old·δ + ‖δ‖²/(2·reach).
"""

import cython
from cython.cimports.libc.math import INFINITY, fabs, log, log1p
from cython.cimports.libc.stdint import int32_t
from cython.cimports.pylinear._loops.ascent import Ascent, Step
from cython.cimports.pylinear._loops.cpu import dispatched, prefetch
from cython.cimports.pylinear._loops.elementary import decay
from cython.cimports.pylinear._loops.rows import Row, column_at, row_at, value_at

Index = cython.typedef(cython.Py_ssize_t)

MAX_STEPS = cython.declare(cython.const[Index], 60)
REDUCTION = cython.declare(cython.const[cython.double], 0.01)  # of a row's residual, in its step
# Over a move of the logits this short, the curvature changes too little for Newton to overshoot.
SAFE_MOVE = cython.declare(cython.const[cython.double], 0.5)
LINE_WEIGHTS = cython.declare(cython.const[Index], 8)  # in a cache line

Example = cython.struct(
    own=cython.double, cost=cython.double, square=cython.double, entropy=cython.double
)


@cython.final
@cython.cclass
class SoftmaxDual(Ascent):
    """Each row of `table` is an `Example`. `scratch` has six rows, each as long as one of W."""

    table: cython.double[:, ::1]
    duals: cython.double[:, ::1]
    scratch: cython.double[:, ::1]
    k: Index
    scores: cython.p_double
    old: cython.p_double
    new: cython.p_double
    shift: cython.p_double  # δ
    move: cython.p_double
    changes: cython.p_double

    def __init__(self, table, duals, scratch):
        self.table, self.duals, self.scratch, self.k = table, duals, scratch, duals.shape[1]
        self.scores, self.old = (
            cython.address(self.scratch[0, 0]),
            cython.address(self.scratch[1, 0]),
        )
        self.new, self.shift = (
            cython.address(self.scratch[2, 0]),
            cython.address(self.scratch[3, 0]),
        )
        self.move = cython.address(self.scratch[4, 0])
        self.changes = cython.address(self.scratch[5, 0])

    @cython.cfunc
    @cython.nogil
    @cython.exceptval(check=False)
    def prefetch(self, far: Index, near: Index) -> cython.void:
        line: Index
        prefetch(cython.address(self.table[far, 0]))
        for line in range((self.k + LINE_WEIGHTS - 1) // LINE_WEIGHTS):
            prefetch(cython.address(self.duals[far, line * LINE_WEIGHTS]))
            self.prefetch_weights(near, line * LINE_WEIGHTS)

    @cython.cfunc
    @cython.nogil
    @cython.exceptval(check=False)
    def step(self, i: Index, threshold: cython.double) -> Step:
        example = cython.cast(cython.pointer[Example], cython.address(self.table[i, 0]))
        own: Index = cython.cast(Index, example.own)
        reach: cython.double = example.cost * example.square
        m: Index
        self.X.dot_many(i, self.W, self.stride, self.scores)
        before: cython.double = example.entropy + self.begin(i)
        loss: cython.double = _softmax(self.scores, self.shift, self.k, self.new)
        after: cython.double = self.descend(loss, reach)
        example.entropy = after
        self.changes[own] = 0
        for m in range(self.k):
            example.entropy -= self.new[m] * (self.scores[m] + self.shift[m])
            after -= self.new[m] * self.shift[m] + 0.5 * reach * (self.new[m] - self.old[m]) ** 2
            if m != own:  # whose dual is the sum of the others, and so stays exact when it is tiny
                self.changes[m] = -example.cost * self.new[m] - self.duals[i, m]
                self.changes[own] += example.cost * self.new[m]
        self.changes[own] -= self.duals[i, own]
        for m in range(self.k):
            self.duals[i, m] += self.changes[m]
        self.add_changes(i)
        return Step(example.cost * (after - before), example.cost * (loss - before), 0, True)

    @cython.cfunc
    @cython.nogil
    @cython.exceptval(check=False)
    def begin(self, i: Index) -> cython.double:
        """Count the scores from the own class's, find the row's p, and return p·scores."""
        own: Index = cython.cast(Index, self.table[i, 0])
        origin: cython.double = self.scores[own]
        total: cython.double = 0
        m: Index
        for m in range(self.k):
            self.scores[m] -= origin
            self.shift[m], self.old[m] = 0, (m == own) - self.duals[i, m] / self.table[i, 1]
            total += self.old[m] * self.scores[m]
        return total

    @cython.cfunc
    @cython.nogil
    @cython.exceptval(check=False)
    def descend(self, total: cython.double, reach: cython.double) -> cython.double:
        """Newton's method for δ. It takes and returns log Σ exp(scores + δ), and keeps `new`."""
        m: Index
        first: cython.double = -1
        residuals: cython.p_double = self.changes
        for _ in range(MAX_STEPS):
            # The Jacobian is I + reach·(diag(p) − ppᵀ), inverted by Sherman and Morrison.
            largest: cython.double = 0
            along: cython.double = 0
            weight: cython.double = 0
            for m in range(self.k):
                residuals[m] = self.shift[m] + reach * (self.new[m] - self.old[m])
                self.move[m] = 1 / (1 + reach * self.new[m])
                along += self.new[m] * self.move[m] * residuals[m]
                weight += self.new[m] * self.move[m]
                largest = max(largest, fabs(residuals[m]))
            first = largest if first < 0 else first
            if largest * (1 + reach) <= REDUCTION * first or largest <= 1e-15 * reach:
                break
            largest = 0
            for m in range(self.k):
                self.move[m] *= -residuals[m] - reach * self.new[m] * along / weight
                largest = max(largest, fabs(self.move[m]))
            start: cython.double = self.merit(total, reach)
            for m in range(self.k):
                self.shift[m] += self.move[m]
            total = _softmax(self.scores, self.shift, self.k, self.new)
            while SAFE_MOVE < largest < INFINITY and self.merit(total, reach) >= start:
                largest /= 2
                for m in range(self.k):
                    self.move[m] /= 2
                    self.shift[m] -= self.move[m]
                total = _softmax(self.scores, self.shift, self.k, self.new)
        return total

    @cython.cfunc
    @cython.nogil
    @cython.exceptval(check=False)
    def merit(self, total: cython.double, reach: cython.double) -> cython.double:
        """The function that δ minimises, times the reach."""
        m: Index
        value: cython.double = reach * total
        for m in range(self.k):
            value += self.shift[m] * (0.5 * self.shift[m] - reach * self.old[m])
        return value

    @cython.cfunc
    @cython.nogil
    @cython.exceptval(check=False)
    def add_changes(self, i: Index) -> cython.void:
        if not self.damping:
            self.added.add_many(i, self.changes, self.stride, self.W, False)
            return
        row: Row = row_at(self.X, i)
        p: Index
        for p in range(row.length):
            j: Index = column_at(cython.address(row), p)
            value: cython.double = value_at(cython.address(row), p) * self.damping[j]
            _add(value, self.changes, self.k, self.W + j * self.stride)
        if self.X.bias:
            _add(self.added.bias, self.changes, self.k, self.W + self.X.n_stored * self.stride)

    def unshrink(
        self,
        scores: cython.const[cython.double][:, :],
        threshold: cython.double,
        start: Index,
        stop: Index,
    ):
        """Return the exact loss and duality gap. No bound ever holds a row, so all are active."""
        i: Index
        m: Index
        loss: cython.double = 0
        gain: cython.double = 0
        with cython.nogil:
            self.n_active = 0
            for i in range(start, stop):
                example = cython.cast(cython.pointer[Example], cython.address(self.table[i, 0]))
                if example.cost == 0:
                    continue
                for m in range(self.k):
                    self.scores[m] = scores[i, m]
                mean_score: cython.double = self.begin(i)
                example.entropy = 0
                for m in range(self.k):
                    example.entropy -= self.old[m] * log(self.old[m]) if self.old[m] > 0 else 0
                loss += example.cost * _softmax(self.scores, self.shift, self.k, self.new)
                gain += example.cost * (example.entropy + mean_score)
                self.active[self.n_active] = cython.cast(int32_t, i)
                self.n_active += 1
        return loss, loss - gain


@cython.cfunc
@cython.nogil
@cython.exceptval(check=False)
def _softmax(
    scores: cython.p_const_double, shift: cython.p_const_double, k: Index, out: cython.p_double
) -> cython.double:
    """Write softmax(scores + shift), and return the logarithm of its denominator."""
    m: Index
    best: Index = 0
    for m in range(k):
        out[m] = scores[m] + shift[m]
        best = m if out[m] > out[best] else best
    greatest: cython.double = out[best]
    _odds(greatest, k, out)
    others: cython.double = 0
    for m in range(k):
        others += out[m] if m != best else 0
    share: cython.double = 1 / (1 + others)
    for m in range(k):
        out[m] *= share
    return greatest + log1p(others)


@cython.cfunc
@cython.nogil
@cython.exceptval(check=False)
def _odds(greatest: cython.double, k: Index, logits: cython.p_double) -> dispatched:
    m: Index
    for m in range(k):
        logits[m] = decay(greatest - logits[m])


@cython.cfunc
@cython.nogil
@cython.exceptval(check=False)
def _add(
    scale: cython.double, values: cython.p_const_double, k: Index, out: cython.p_double
) -> dispatched:
    m: Index
    for m in range(k):
        out[m] += scale * values[m]
