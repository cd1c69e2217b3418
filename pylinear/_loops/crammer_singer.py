# cython: boundscheck=False, wraparound=False, cdivision=True, initializedcheck=False
"""The Crammer-Singer loss, and coordinate ascent on its dual.

A row of class y and cost c has duals a with a ≤ c·e_y and Σa = 0. With r = e_y − scores, its loss
is the maximum of a·r. Smoothing the loss and stepping on the dual both project on that set.
"""

import cython
from cython.cimports.libc.math import INFINITY
from cython.cimports.libc.stdint import int32_t, uint8_t
from cython.cimports.pylinear._loops.ascent import Ascent, Step
from cython.cimports.pylinear._loops.cpu import prefetch

Index = cython.typedef(cython.Py_ssize_t)

TINY = cython.declare(cython.const[cython.double], 1e-300)


@cython.final
@cython.cclass
class Joint:
    """One thread's view of the loss. `scratch` has shape (3, n_classes), `free` (n_classes,)."""

    classes: cython.const[int32_t][::1]
    costs: cython.const[cython.double][::1]
    residuals: cython.double[::1]
    unprojected: cython.double[::1]
    duals: cython.double[::1]
    free: int32_t[::1]
    k: Index

    def __init__(self, classes, costs, scratch, free):
        self.classes, self.costs, self.free, self.k = classes, costs, free, len(free)
        self.residuals, self.unprojected, self.duals = scratch

    @cython.cfunc
    @cython.nogil
    @cython.exceptval(check=False)
    def project(self, size: Index, own: Index, cost: cython.double) -> Index:
        """duals = the projection of `unprojected`, by Michelot's method; `own` may be out of range.

        Lists the classes off their bounds in `free`, and returns how many there are.
        """
        m: Index
        position: Index
        total: cython.double = 0 if own >= 0 else cost
        for m in range(size):
            self.free[m] = cython.cast(int32_t, m)
            total += self.unprojected[m]
        n_free: Index = size
        shift: cython.double = -total / n_free
        fixed: cython.double = 0 if own >= 0 else cost
        while n_free > 1:
            kept: Index = 0
            total = 0
            for position in range(n_free):
                m = self.free[position]
                if self.unprojected[m] + shift < (cost if m == own else 0):
                    self.free[kept] = cython.cast(int32_t, m)
                    kept += 1
                    total += self.unprojected[m]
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
            self.duals[m] = self.unprojected[m] + shift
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
        self, i: Index, multipliers: cython.const[cython.double][:, :], al_penalty: cython.double
    ) -> Index:
        """Turn the scores in `residuals` into residuals, and find the smoothed loss's duals."""
        m: Index
        for m in range(self.k):
            self.residuals[m] = (m == self.classes[i]) - self.residuals[m]
            self.unprojected[m] = multipliers[i, m] + al_penalty * self.residuals[m]
        return self.project(self.k, self.classes[i], self.costs[i])

    def evaluate(
        self,
        scores: cython.const[cython.double][:, :],
        multipliers: cython.const[cython.double][:, :],
        al_penalty: cython.double,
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
                row_penalty: cython.double = al_penalty * self.costs[i]
                for m in range(self.k):
                    self.residuals[m] = scores[i, m]
                n_free: Index = self.smooth(i, multipliers, row_penalty)
                gain: cython.double = 0
                proximal: cython.double = 0
                for m in range(self.k):
                    duals[i, m] = self.duals[m]
                    gain += self.duals[m] * self.residuals[m]
                    shift: cython.double = self.duals[m] - multipliers[i, m]
                    proximal += 0.5 * shift * (shift / row_penalty)
                for m in range(n_free if n_free > 1 else 0):
                    curvature[i, self.free[m]] = row_penalty
                    sums[3, 0] += 1
                    sums[4, 0] += row_penalty
                sums[0, 0] += gain - proximal
                sums[1, 0] += self.hinge(i)
                sums[2, 0] += proximal

    def along(
        self,
        scores: cython.const[cython.double][:, :],
        multipliers: cython.const[cython.double][:, :],
        al_penalty: cython.double,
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
                n_free: Index = self.smooth(i, multipliers, al_penalty * self.costs[i])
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
                sums[1, 0] += al_penalty * self.costs[i] * spread


@cython.final
@cython.cclass
class JointDual(Ascent):
    """`duals` and `watched` have shape (n_samples, n_classes). Only watched duals move."""

    joint: Joint
    squares: cython.const[cython.double][::1]
    duals: cython.double[:, ::1]
    watched: uint8_t[:, ::1]
    chosen: int32_t[::1]
    changes: cython.double[::1]

    def __init__(self, joint, squares, duals, watched, chosen, changes):
        self.joint, self.squares, self.duals = joint, squares, duals
        self.watched, self.chosen, self.changes = watched, chosen, changes

    @cython.cfunc
    @cython.nogil
    @cython.exceptval(check=False)
    def watch(self, i: Index, size: Index, threshold: cython.double) -> cython.double:
        """Of the `chosen` classes, go on watching those that might move. Returns the gradient.

        The gradient is the steepest ascent from moving mass between two classes; it is negative if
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
            self.watched[i, self.chosen[position]] = residuals[position] <= rising + threshold
            n_watched += residuals[position] <= rising + threshold
        return rising - falling if n_watched > 1 else -1

    @cython.cfunc
    @cython.nogil
    @cython.exceptval(check=False)
    def prefetch(self, far: Index, near: Index) -> cython.void:
        m: Index
        fetched: Index = -4
        prefetch(cython.address(self.watched[far, 0]))
        prefetch(cython.address(self.duals[far, 0]))
        prefetch(cython.address(self.squares[far]))
        prefetch(cython.address(self.joint.costs[far]))
        prefetch(cython.address(self.joint.classes[far]))
        for m in range(self.joint.k if self.is_wide else 0):
            if self.watched[near, m] and m >= fetched + 4:  # half a cache line on
                fetched = m
                prefetch(cython.address(self.duals[near, m]))
                self.prefetch_weights(near, m)

    @cython.cfunc
    @cython.nogil
    @cython.exceptval(check=False)
    def step(self, i: Index, threshold: cython.double) -> Step:
        c: Index
        m: Index
        size: Index = 0
        own: Index = -1
        k: Index = self.joint.k
        cost: cython.double = self.joint.costs[i]
        residuals: cython.p_double = cython.address(self.joint.residuals[0])
        changes: cython.p_double = cython.address(self.changes[0])
        for m in range(k):
            self.chosen[size] = cython.cast(int32_t, m)
            size += self.watched[i, m]
        together: cython.bint = size > k // 7
        if together:
            self.X.dot_many(i, self.W, self.stride, changes)
        least: cython.double = INFINITY
        for c in range(size):
            m = self.chosen[c]
            own = c if m == self.joint.classes[i] else own
            score = changes[m] if together else self.X.dot_strided(i, self.W + m, self.stride)
            residuals[c] = (own == c) - score
            least = min(least, residuals[c])
        gradient: cython.double = self.watch(i, size, threshold)
        step: Step = Step(0, 0, gradient, gradient >= 0)
        if gradient <= 0:
            return step
        square: cython.double = self.squares[i]
        # An empty row has a linear dual; any long step finds its maximum.
        length: cython.double = 1 / square if square > TINY else cost / gradient
        for c in range(size):
            old: cython.double = self.duals[i, self.chosen[c]]
            step.gap += ((cost if c == own else 0) - old) * (residuals[c] - least)
            self.joint.unprojected[c] = old + length * (residuals[c] - least)
        together = self.joint.project(size, own, cost) > k // 5 and not self.damping
        for m in range(self.stride):
            changes[m] = 0
        for c in range(size):
            m = self.chosen[c]
            changes[m] = self.joint.duals[c] - self.duals[i, m]
            if changes[m] != 0:
                step.rise += changes[m] * (residuals[c] - 0.5 * square * changes[m])
                self.duals[i, m], self.watched[i, m] = self.joint.duals[c], True
                if not together:
                    self.add(i, m, changes[m])
        if together:
            self.added.add_many(i, changes, self.stride, self.W, False)
        return step

    def total_gain(self, start: Index, stop: Index):
        i: Index
        total: cython.double = 0
        for i in range(start, stop):
            total += self.duals[i, self.joint.classes[i]]
        return total

    def unshrink(
        self,
        scores: cython.const[cython.double][:, :],
        threshold: cython.double,
        start: Index,
        stop: Index,
    ):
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
            for i in range(start, stop):
                if joint.costs[i] == 0:
                    continue
                for m in range(joint.k):
                    joint.residuals[m] = (m == joint.classes[i]) - scores[i, m]
                    gain += self.duals[i, m] * joint.residuals[m]
                loss += joint.hinge(i)
                self.active[self.n_active] = cython.cast(int32_t, i)
                self.n_active += self.watch(i, joint.k, threshold) >= 0
        return loss, loss - gain
