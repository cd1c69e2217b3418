# cython: boundscheck=False, wraparound=False, cdivision=True, initializedcheck=False
"""Sequential minimal optimisation on a working set; `solvers/smo.py` states the problem."""

import cython
from cython.cimports.libc.math import INFINITY, fabs
from cython.cimports.libc.stdint import int32_t, int64_t, uint32_t
from cython.cimports.libc.string import memcpy
from cython.cimports.pylinear._loops.cpu import dispatched

Index = cython.typedef(cython.Py_ssize_t)

STRIP = cython.declare(cython.const[Index], 64)  # the working set is padded to whole strips
LEAST_CURVATURE = cython.declare(cython.const[cython.float], 1e-6)  # float32's error in a kernel
BLOCKED = cython.declare(cython.const[cython.float], 1e30)

Box = cython.struct(low=cython.double, high=cython.double, softness=cython.double)


@cython.final
@cython.cclass
class Smo:
    """`duals` and `scores` = K·duals are updated in place. Variable n stands for the bias."""

    aims: cython.const[cython.double][::1]
    costs: cython.const[cython.double][::1]
    duals: cython.double[::1]
    scores: cython.double[::1]
    band: cython.double
    bias_square: cython.double
    regression: cython.bint
    squared: cython.bint

    def __init__(self, aims, costs, duals, scores, band, bias_square, regression, squared):
        self.aims, self.costs, self.duals, self.scores = aims, costs, duals, scores
        self.band, self.bias_square = band, bias_square
        self.regression, self.squared = regression, squared

    @cython.cfunc
    @cython.inline
    @cython.nogil
    @cython.exceptval(check=False)
    def box(self, i: Index) -> Box:
        if i == self.aims.shape[0]:
            return Box(-INFINITY, INFINITY, self.bias_square)
        soft: cython.bint = self.squared and self.costs[i] > 0
        cap: cython.double = INFINITY if soft else self.costs[i]
        return Box(
            -cap if self.regression or self.aims[i] < 0 else 0,
            cap if self.regression or self.aims[i] > 0 else 0,
            0.5 / self.costs[i] if soft else 0,
        )

    @cython.cfunc
    @cython.inline
    @cython.nogil
    @cython.exceptval(check=False)
    def band_of(self, i: Index) -> cython.double:
        return 0 if i == self.aims.shape[0] else self.band

    @cython.cfunc
    @cython.inline
    @cython.nogil
    @cython.exceptval(check=False)
    def bound(
        self,
        i: Index,
        dual: cython.double,
        shift: cython.double,
        unit: cython.double,
        rise: cython.p_float,
        fall: cython.p_float,
    ) -> cython.void:
        """What to add to a member's shifted slope, as it rises and as it falls."""
        box: Box = self.box(i)
        rise[0] = max((_rise_offset(box, dual, self.band_of(i)) - shift) / unit, -BLOCKED)
        fall[0] = min((_fall_offset(box, dual, self.band_of(i)) - shift) / unit, BLOCKED)

    def survey(
        self, intercept: cython.double, rises: cython.double[::1], falls: cython.double[::1]
    ):
        """Write the dual's slope as each variable rises or falls.

        Returns the objective, the duality gap and the steepest slope. This and `select` are brief,
        and keep the GIL: handing it over would take longer.
        """
        i: Index
        total: cython.double = 0
        gap: cython.double = 0
        steepest: cython.double = 0
        for i in range(self.aims.shape[0]):
            box: Box = self.box(i)
            dual: cython.double = self.duals[i]
            residual: cython.double = self.aims[i] - self.scores[i] - intercept
            error: cython.double = fabs(residual) if self.regression else residual * self.aims[i]
            excess: cython.double = max(error - self.band, 0.0)
            loss: cython.double = self.costs[i] * excess * (excess if self.squared else 1.0)
            total += loss + 0.5 * dual * self.scores[i]
            gap += loss - dual * (residual - 0.5 * box.softness * dual) + self.band * fabs(dual)
            slope: cython.double = residual - box.softness * dual
            rises[i] = slope + _rise_offset(box, dual, self.band)
            falls[i] = -slope - _fall_offset(box, dual, self.band)
            steepest = max(steepest, rises[i], falls[i])
        return total, gap, steepest

    def select(
        self,
        slopes: cython.double[:, ::1],
        slots: cython.const[int64_t][::1],
        least_slope: cython.double,
        least_quota: Index,
        growth: cython.double,
        chosen: int64_t[:, ::1],
    ):
        """Write the working set to `chosen[0]`, and those of it without a slot to `chosen[1]`.

        It has the rows with a slot whose slope exceeds `least_slope`, and the others that rise or
        fall most steeply. `slopes` are those of `survey`, and scratch. Returns both counts.
        """
        n: Index = self.aims.shape[0]
        limits = cython.declare(cython.double[2])
        i: Index
        side: Index
        count: Index = 0
        for i in range(n):
            count += self.duals[i] != 0
        quota: Index = max(least_quota, cython.cast(Index, growth * count)) // 2
        for side in range(2):  # a step needs a row of each
            count = 0
            for i in range(n):
                slopes[2, count] = _jittered(slopes[side, i], i)
                count += (slots[i] < 0) & (slopes[side, i] > 0)
            limits[side] = (
                _largest(cython.address(slopes[2, 0]), count, quota) if count > quota else 0
            )
        n_new: Index = 0
        count = 0
        for i in range(n):
            is_chosen: cython.bint = max(slopes[0, i], slopes[1, i]) > least_slope
            if slots[i] < 0:
                is_chosen = (
                    _jittered(slopes[0, i], i) > limits[0] or _jittered(slopes[1, i], i) > limits[1]
                )
                chosen[1, n_new] = i
                n_new += is_chosen
            chosen[0, count] = i
            count += is_chosen
        return count, n_new

    def ascend(
        self,
        cache: cython.const[cython.float][:, ::1],
        slots: cython.const[int64_t][::1],
        members: cython.const[int64_t][::1],
        gram: cython.float[:, ::1],
        vectors: cython.float[:, ::1],
        duals: cython.double[::1],
        shifts: cython.double[::1],
        intercept: cython.double,
        unit: cython.double,
        target: cython.float,
        max_steps: Index,
    ):
        """Step on pairs of `members` until no pair's slope exceeds `target`·`unit`.

        Row i of K is `cache[slots[i]]`. `gram`, the five `vectors`, `duals` and `shifts` are
        scratch, with a column for each member. Slopes are held in `unit`s, and shifted by the
        nearer edge of the band, so float32 suffices at any scale.
        Returns the number of steps, and the intercept that the members now suggest.
        """
        n: Index = self.aims.shape[0]
        count: Index = members.shape[0]
        size: Index = gram.shape[1]
        slopes: cython.p_float = cython.address(vectors[0, 0])
        rises: cython.p_float = cython.address(vectors[1, 0])
        falls: cython.p_float = cython.address(vectors[2, 0])
        diagonal: cython.p_float = cython.address(vectors[3, 0])
        merits: cython.p_float = cython.address(vectors[4, 0])
        steps: Index = 0
        k: Index
        i: Index = 0
        j: Index = 0
        with cython.nogil:
            for k in range(size):
                slopes[k], rises[k], falls[k], diagonal[k] = 0, -BLOCKED, BLOCKED, 1
            for k in range(count):
                row: Index = members[k]
                box: Box = self.box(row)
                duals[k] = self.duals[row]
                residual: cython.double = self.aims[row] - self.scores[row] if row < n else 0
                residual -= intercept + box.softness * duals[k]
                shifts[k] = self.band_of(row) if residual < 0 else -self.band_of(row)
                slopes[k] = (residual + shifts[k]) / unit
                self.bound(row, duals[k], shifts[k], unit, rises + k, falls + k)
                diagonal[k] = (row < n) + box.softness
                gram[k, 0] = -1  # not gathered yet
            _move(slopes, slopes, slopes, 0, rises, merits, size, cython.address(i))
            while steps < max_steps:
                first: cython.p_float = self.gathered(cache, slots, members, gram, i)
                top: cython.float = slopes[i] + rises[i]
                widest: cython.float = 0
                _partner(
                    slopes, falls, diagonal, first, top, diagonal[i], merits, size,
                    cython.address(j), cython.address(widest),
                )  # fmt: skip
                if widest <= target:
                    break
                second: cython.p_float = self.gathered(cache, slots, members, gram, j)
                up: Box = self.box(members[i])
                down: Box = self.box(members[j])
                ceiling: cython.double = 0 if duals[i] < 0 and self.band_of(members[i]) else up.high
                floor: cython.double = 0 if duals[j] > 0 and self.band_of(members[j]) else down.low
                curvature: cython.float = diagonal[i] + diagonal[j] - 2 * first[j]
                step: cython.double = unit * (top - slopes[j] - falls[j])
                step /= max(curvature, LEAST_CURVATURE)
                step = min(step, ceiling - duals[i], duals[j] - floor)
                duals[i] = ceiling if step == ceiling - duals[i] else duals[i] + step
                duals[j] = floor if step == duals[j] - floor else duals[j] - step
                slopes[i] -= step / unit * up.softness
                slopes[j] += step / unit * down.softness
                self.bound(members[i], duals[i], shifts[i], unit, rises + i, falls + i)
                self.bound(members[j], duals[j], shifts[j], unit, rises + j, falls + j)
                _move(slopes, first, second, step / unit, rises, merits, size, cython.address(i))
                steps += 1
            highest: cython.float = -BLOCKED
            lowest: cython.float = BLOCKED
            for k in range(count):
                highest = max(highest, slopes[k] + rises[k])
                lowest = min(lowest, slopes[k] + falls[k])
                row = members[k]
                change: cython.double = duals[k] - self.duals[row]
                self.duals[row] = duals[k]
                if change != 0 and row < n:
                    _add(
                        cython.address(cache[slots[row], 0]),
                        change,
                        cython.address(self.scores[0]),
                        n,
                    )
            if highest <= -0.5 * BLOCKED:
                highest = lowest if lowest < 0.5 * BLOCKED else 0
            if lowest >= 0.5 * BLOCKED:
                lowest = highest
        return steps, intercept + unit * 0.5 * (highest + lowest)

    @cython.cfunc
    @cython.inline
    @cython.nogil
    @cython.exceptval(check=False)
    def gathered(
        self,
        cache: cython.const[cython.float][:, ::1],
        slots: cython.const[int64_t][::1],
        members: cython.const[int64_t][::1],
        gram: cython.float[:, ::1],
        k: Index,
    ) -> cython.p_float:
        """Member k's kernel with every member; that of the bias, which comes last, is 0."""
        out: cython.p_float = cython.address(gram[k, 0])
        if out[0] >= 0:
            return out
        n: Index = self.aims.shape[0]
        count: Index = 0
        column: Index
        if members[k] < n:
            count = members.shape[0] - (members[members.shape[0] - 1] == n)
            source: cython.p_const_float = cython.address(cache[slots[members[k]], 0])
            for column in range(count):
                out[column] = source[members[column]]
        for column in range(count, gram.shape[1]):
            out[column] = 0
        return out


@cython.cfunc
@cython.inline
@cython.nogil
@cython.exceptval(check=False)
def _jittered(slope: cython.double, i: Index) -> cython.double:
    """All rows of a class violate alike at first, and a file's order may be far from random."""
    return slope * (1 + 1e-14 * cython.cast(uint32_t, i * cython.cast(int64_t, 2654435761)))


@cython.cfunc
@cython.nogil
@cython.exceptval(check=False)
def _largest(values: cython.p_double, count: Index, rank: Index) -> cython.double:
    """The value that `rank` others exceed, by Hoare's selection, which reorders them."""
    low: Index = 0
    high: Index = count - 1
    while low < high:
        pivot: cython.double = values[(low + high) // 2]
        i: Index = low
        j: Index = high
        while i <= j:
            while values[i] > pivot:
                i += 1
            while values[j] < pivot:
                j -= 1
            if i <= j:
                values[i], values[j] = values[j], values[i]
                i, j = i + 1, j - 1
        if j < rank < i:
            break
        low, high = (i, high) if rank >= i else (low, j)
    return values[rank]


@cython.cfunc
@cython.inline
@cython.nogil
@cython.exceptval(check=False)
def _rise_offset(box: Box, dual: cython.double, band: cython.double) -> cython.double:
    """What the band and the box add to the slope, as the variable rises."""
    return -INFINITY if dual >= box.high else -band if dual >= 0 else band


@cython.cfunc
@cython.inline
@cython.nogil
@cython.exceptval(check=False)
def _fall_offset(box: Box, dual: cython.double, band: cython.double) -> cython.double:
    return INFINITY if dual <= box.low else band if dual <= 0 else -band


@cython.cfunc
@cython.inline
@cython.nogil
@cython.exceptval(check=False)
def _rank(value: cython.float) -> int32_t:
    """An integer in the same order as the value. Compilers vectorise the maximum of integers."""
    bits: int32_t = 0
    memcpy(cython.address(bits), cython.address(value), 4)
    return bits ^ ((bits >> 31) & 0x7FFFFFFF)


@cython.cfunc
@cython.inline
@cython.nogil
@cython.exceptval(check=False)
def _argmax(values: cython.p_const_float, size: Index) -> Index:
    best: int32_t = _rank(values[0])
    start: Index = 0
    strip: Index
    k: Index
    for strip in range(size // STRIP):
        most: int32_t = best
        for k in range(strip * STRIP, strip * STRIP + STRIP):
            most = max(most, _rank(values[k]))
        if most > best:
            best, start = most, strip * STRIP
    while _rank(values[start]) != best:
        start += 1
    return start


@cython.cfunc
@cython.nogil
@cython.exceptval(check=False)
def _move(
    slopes: cython.p_float,
    first: cython.p_const_float,
    second: cython.p_const_float,
    step: cython.float,
    rises: cython.p_const_float,
    merits: cython.p_float,
    size: Index,
    steepest: cython.pointer[Index],
) -> dispatched:
    """Follow a step of the duals, and find the member whose rise is steepest."""
    k: Index
    for k in range(size):
        slopes[k] -= step * (first[k] - second[k])
        merits[k] = slopes[k] + rises[k]
    steepest[0] = _argmax(merits, size)


@cython.cfunc
@cython.nogil
@cython.exceptval(check=False)
def _partner(
    slopes: cython.p_const_float,
    falls: cython.p_const_float,
    diagonal: cython.p_const_float,
    kernel: cython.p_const_float,
    top: cython.float,
    own: cython.float,
    merits: cython.p_float,
    size: Index,
    best: cython.pointer[Index],
    widest: cython.p_float,
) -> dispatched:
    """The member whose fall gains most (Fan, Chen and Lin, 2005), and the steepest pair's slope."""
    k: Index
    zero: cython.float = 0
    most: int32_t = 0
    for k in range(size):
        slope: cython.float = max(top - slopes[k] - falls[k], zero)
        curvature: cython.float = own + diagonal[k] - (kernel[k] + kernel[k])
        merits[k] = slope * slope / max(curvature, LEAST_CURVATURE)
        most = max(most, _rank(slope))
    memcpy(widest, cython.address(most), 4)
    best[0] = _argmax(merits, size)


@cython.cfunc
@cython.nogil
@cython.exceptval(check=False)
def _add(
    row: cython.p_const_float, scale: cython.double, out: cython.p_double, size: Index
) -> dispatched:
    k: Index
    for k in range(size):
        out[k] += scale * row[k]
