# cython: boundscheck=False, wraparound=False, cdivision=True, initializedcheck=False
"""The Crammer-Singer loss, and coordinate ascent on its dual.

A row of class y and cost c has duals a with a ≤ c·e_y and Σa = 0. With r = e_y − scores, its loss
is the maximum of a·r. Smoothing the loss and stepping on the dual are both a projection on that set.
"""

import cython
from cython.cimports.libc.math import INFINITY
from cython.cimports.libc.stdint import int32_t, uint8_t, uint64_t
from cython.cimports.pylinear._loops.cpu import prefetch
from cython.cimports.pylinear._loops.rows import Rows
from cython.cimports.pylinear._loops.sweep import look_ahead, shuffle

Index = cython.typedef(cython.Py_ssize_t)

TINY = cython.declare(cython.const[cython.double], 1e-300)


@cython.final
@cython.cclass
class Joint:
    """One thread's view of the loss. `scratch` has shape (3, n_classes), `free` (n_classes,)."""

    classes: cython.const[int32_t][::1]
    costs: cython.const[cython.double][::1]
    residuals: cython.double[::1]
    pulled: cython.double[::1]
    duals: cython.double[::1]
    free: int32_t[::1]
    k: Index

    def __init__(self, classes, costs, scratch, free):
        self.classes, self.costs, self.free, self.k = classes, costs, free, len(free)
        self.residuals, self.pulled, self.duals = scratch

    @cython.cfunc
    @cython.nogil
    @cython.exceptval(check=False)
    def project(self, size: Index, own: Index, cost: cython.double) -> Index:
        """duals = the projection of `pulled`, by Michelot's method; `own` may be out of range.

        Lists the classes off their bounds in `free`, and returns how many there are.
        """
        m: Index
        position: Index
        total: cython.double = 0 if own >= 0 else cost
        for m in range(size):
            self.free[m] = cython.cast(int32_t, m)
            total += self.pulled[m]
        n_free: Index = size
        shift: cython.double = -total / n_free
        fixed: cython.double = 0 if own >= 0 else cost
        while n_free > 1:
            kept: Index = 0
            total = 0
            for position in range(n_free):
                m = self.free[position]
                if self.pulled[m] + shift < (cost if m == own else 0):
                    self.free[kept] = cython.cast(int32_t, m)
                    kept += 1
                    total += self.pulled[m]
                elif m == own:
                    fixed = cost
            if kept == n_free:
                break
            n_free = kept
            shift = -(total + fixed) / max(n_free, 1)
        for m in range(size):
            self.duals[m] = 0
        if own >= 0:
            self.duals[own] = fixed
        for position in range(n_free):
            m = self.free[position]
            self.duals[m] = self.pulled[m] + shift
        return n_free

    @cython.cfunc
    @cython.nogil
    @cython.exceptval(check=False)
    def hinge(self, i: Index) -> cython.double:
        m: Index
        least: cython.double = INFINITY
        for m in range(self.k):
            least = min(least, self.residuals[m])
        return self.costs[i] * (self.residuals[self.classes[i]] - least)

    @cython.cfunc
    @cython.nogil
    @cython.exceptval(check=False)
    def smooth(
        self, i: Index, centres: cython.const[cython.double][:, :], stiffness: cython.double
    ) -> Index:
        """Turn the scores in `residuals` into residuals, and find the smoothed loss's duals."""
        m: Index
        for m in range(self.k):
            self.residuals[m] = (m == self.classes[i]) - self.residuals[m]
            self.pulled[m] = centres[i, m] + stiffness * self.residuals[m]
        return self.project(self.k, self.classes[i], self.costs[i])

    def evaluate(
        self,
        scores: cython.const[cython.double][:, :],
        centres: cython.const[cython.double][:, :],
        stiffness: cython.double,
        duals: cython.double[:, :],
        curvature: cython.double[:, :],
        sums: cython.double[:, ::1],
        start: Index,
        stop: Index,
    ):
        """Fill zeroed `duals` and `curvature`; add to `sums` the terms that `Sums` names."""
        i: Index
        m: Index
        with cython.nogil:
            for i in range(start, stop):
                if self.costs[i] == 0:
                    continue
                row_stiffness: cython.double = stiffness * self.costs[i]
                for m in range(self.k):
                    self.residuals[m] = scores[i, m]
                n_free: Index = self.smooth(i, centres, row_stiffness)
                gain: cython.double = 0
                proximal: cython.double = 0
                for m in range(self.k):
                    duals[i, m] = self.duals[m]
                    gain += self.duals[m] * self.residuals[m]
                    shift: cython.double = self.duals[m] - centres[i, m]
                    proximal += 0.5 * shift * (shift / row_stiffness)
                for m in range(n_free if n_free > 1 else 0):
                    curvature[i, self.free[m]] = row_stiffness
                    sums[3, 0] += 1
                    sums[4, 0] += row_stiffness
                sums[0, 0] += gain - proximal
                sums[1, 0] += self.hinge(i)
                sums[2, 0] += proximal

    def along(
        self,
        scores: cython.const[cython.double][:, :],
        centres: cython.const[cython.double][:, :],
        stiffness: cython.double,
        changes: cython.const[cython.double][:, :],
        step: cython.double,
        sums: cython.double[:, ::1],
        start: Index,
        stop: Index,
    ):
        """Add minus the first derivative, and the second, in t at scores + t·changes."""
        i: Index
        m: Index
        with cython.nogil:
            for i in range(start, stop):
                if self.costs[i] == 0:
                    continue
                for m in range(self.k):
                    self.residuals[m] = scores[i, m] + step * changes[i, m]
                n_free: Index = self.smooth(i, centres, stiffness * self.costs[i])
                descent: cython.double = 0
                mean: cython.double = 0
                spread: cython.double = 0
                for m in range(self.k):
                    descent += self.duals[m] * changes[i, m]
                for m in range(n_free):
                    mean += changes[i, self.free[m]] / n_free
                for m in range(n_free):
                    spread += (changes[i, self.free[m]] - mean) ** 2
                sums[0, 0] += descent
                sums[1, 0] += stiffness * self.costs[i] * spread


@cython.final
@cython.cclass
class JointDual:
    """`duals` and `watched` have shape (n_samples, n_classes); a row steps on its watched classes."""

    joint: Joint
    squares: cython.const[cython.double][::1]
    duals: cython.double[:, ::1]
    watched: uint8_t[:, ::1]
    active: int32_t[::1]
    chosen: int32_t[::1]
    n_active = cython.declare(Index, visibility="readonly")

    def __init__(self, joint, squares, duals, watched, active, chosen):
        self.joint, self.squares, self.duals = joint, squares, duals
        self.watched, self.active, self.chosen = watched, active, chosen

    @cython.cfunc
    @cython.nogil
    @cython.exceptval(check=False)
    def watch(self, i: Index, size: Index, firmness: cython.double) -> cython.double:
        """Of the `chosen` classes, go on watching those that might move. Returns the pull.

        The pull is the steepest ascent from moving mass between two classes; it is negative if
        fewer than two classes are left.
        """
        position: Index
        m: Index
        rising: cython.double = -INFINITY
        falling: cython.double = INFINITY
        residuals: cython.p_double = cython.address(self.joint.residuals[0])
        for position in range(size):
            m = self.chosen[position]
            falling = min(falling, residuals[position])
            if self.duals[i, m] < (self.joint.costs[i] if m == self.joint.classes[i] else 0):
                rising = max(rising, residuals[position])
        if rising == -INFINITY:
            rising = falling
        n_watched: Index = 0
        for position in range(size):
            self.watched[i, self.chosen[position]] = residuals[position] <= rising + firmness
            n_watched += residuals[position] <= rising + firmness
        return rising - falling if n_watched > 1 else -1

    def sweep(self, X: Rows, W: cython.double[:, ::1], firmness: cython.double, seed: uint64_t):
        """Step once on each active row; W has one row per class. Returns as `Dual.sweep` does."""
        position: Index
        c: Index
        m: Index
        kept: Index = 0
        rise: cython.double = 0
        gap: cython.double = 0
        largest: cython.double = 0
        joint: Joint = self.joint
        active: cython.pointer[int32_t] = cython.address(self.active[0])
        with cython.nogil:
            shuffle(active, self.n_active, seed)
            for position in range(self.n_active):
                coming: Index = look_ahead(X, active, position, self.n_active)
                prefetch(cython.address(self.watched[coming, 0]))
                i: int32_t = active[position]
                size: Index = 0
                own: Index = -1
                for m in range(joint.k):
                    self.chosen[size] = cython.cast(int32_t, m)
                    size += self.watched[i, m]
                least: cython.double = INFINITY
                for c in range(size):
                    m = self.chosen[c]
                    own = c if m == joint.classes[i] else own
                    joint.residuals[c] = (own == c) - X.dot(i, cython.address(W[m, 0]))
                    least = min(least, joint.residuals[c])
                pull: cython.double = self.watch(i, size, firmness)
                active[kept] = i
                kept += pull >= 0
                if pull <= 0:
                    continue
                largest = max(largest, pull)
                square: cython.double = self.squares[i]
                # An empty row has a linear dual; any long step finds its maximum.
                step: cython.double = 1 / square if square > TINY else joint.costs[i] / pull
                for c in range(size):
                    m = self.chosen[c]
                    excess: cython.double = joint.residuals[c] - least
                    gap += ((joint.costs[i] if c == own else 0) - self.duals[i, m]) * excess
                    joint.pulled[c] = self.duals[i, m] + step * excess
                joint.project(size, own, joint.costs[i])
                for c in range(size):
                    m = self.chosen[c]
                    change: cython.double = joint.duals[c] - self.duals[i, m]
                    if change != 0:
                        rise += change * (joint.residuals[c] - 0.5 * square * change)
                        self.duals[i, m] = joint.duals[c]
                        self.watched[i, m] = True
                        X.add(i, change, cython.address(W[m, 0]))
        self.n_active = kept
        return rise, gap, largest

    def audit(self, scores: cython.const[cython.double][:, :], firmness: cython.double):
        """Choose the active rows and classes afresh; return the exact loss and duality gap."""
        i: Index
        m: Index
        loss: cython.double = 0
        gain: cython.double = 0
        joint: Joint = self.joint
        with cython.nogil:
            self.n_active = 0
            for m in range(joint.k):
                self.chosen[m] = cython.cast(int32_t, m)
            for i in range(scores.shape[0]):
                if joint.costs[i] == 0:
                    continue
                for m in range(joint.k):
                    joint.residuals[m] = (m == joint.classes[i]) - scores[i, m]
                    gain += self.duals[i, m] * joint.residuals[m]
                loss += joint.hinge(i)
                self.active[self.n_active] = cython.cast(int32_t, i)
                self.n_active += self.watch(i, joint.k, firmness) >= 0
        return loss, loss - gain
