# cython: boundscheck=False, wraparound=False, cdivision=True, initializedcheck=False
"""Coordinate descent on a quadratic plus Σ penaltiesⱼ·|wⱼ|.

Each sweep visits `order` at random and returns the largest violation of optimality that it met.
"""

import cython
from cython.cimports.libc.math import fabs
from cython.cimports.libc.stdint import int32_t, uint64_t
from cython.cimports.pylinear._loops.rows import Row, Rows
from cython.cimports.pylinear._loops.sweep import look_ahead, shuffle

Index = cython.typedef(cython.Py_ssize_t)

FLAT = cython.declare(cython.const[cython.double], 1e-12)  # the least curvature that is assumed


def sweep_gram(
    gram: Rows,
    diagonal: cython.const[cython.double][::1],
    penalties: cython.const[cython.double][::1],
    w: cython.double[::1],
    gradient: cython.double[::1],
    order: int32_t[::1],
    seed: uint64_t,
):
    """The quadratic's Hessian is `gram`, and its `gradient` is kept up to date."""
    position: Index
    largest: cython.double = 0
    with cython.nogil:
        shuffle(cython.address(order[0]), order.shape[0], seed)
        for position in range(order.shape[0]):
            j: Index = order[position]
            largest = max(largest, _violation(w[j], gradient[j], penalties[j]))
            new: cython.double = _minimiser(w[j], gradient[j], diagonal[j], penalties[j])
            if new != w[j]:
                gram.add(j, new - w[j], cython.address(gradient[0]))
                w[j] = new
    return largest


def measure_columns(
    columns: Rows,
    table: cython.double[:, ::1],
    examples: cython.const[cython.double][:, ::1],
    total_curvature: cython.double,
    order: cython.const[int32_t][::1],
):
    """Fill in the two sums that `sweep_columns` needs in `table`."""
    position: Index
    p: Index
    with cython.nogil:
        for position in range(order.shape[0]):
            j: Index = order[position]
            column: Row = columns.row(j)
            overlap: cython.double = 0
            square: cython.double = 0
            for p in range(column.length):
                weighted: cython.double = column.doubles[p] * examples[column.indices[p], 0]
                overlap += weighted
                square += weighted * column.doubles[p]
            offset: cython.double = table[j, 4]
            table[j, 2] = max(square + offset * (2 * overlap + offset * total_curvature), FLAT)
            table[j, 5] = overlap


def sweep_columns(
    columns: Rows,
    table: cython.double[:, ::1],
    examples: cython.double[:, ::1],
    common: cython.double[::1],
    order: int32_t[::1],
    seed: uint64_t,
):
    """The Hessian is XᵀDX, where feature j is row j of `columns` plus a constant offset.

    `table` holds, per feature: weight, gradient at the start, Hessian diagonal, penalty, offset,
    and the sum of D times its stored entries. `examples` holds D, and D times the change of each
    score through stored entries. `common` holds ΣD, the sum of those changes, and the change of
    every score through offsets. `columns` is sparse, in float64.
    """
    position: Index
    p: Index
    largest: cython.double = 0
    with cython.nogil:
        shuffle(cython.address(order[0]), order.shape[0], seed)
        for position in range(order.shape[0]):
            look_ahead(columns, cython.address(order[0]), position, order.shape[0])
            j: Index = order[position]
            column: Row = columns.row(j)
            weight: cython.double = table[j, 0]
            offset: cython.double = table[j, 4]
            gradient: cython.double = table[j, 1] + common[2] * table[j, 5]
            gradient += offset * (common[1] + common[2] * common[0])
            for p in range(column.length):
                gradient += column.doubles[p] * examples[column.indices[p], 1]
            largest = max(largest, _violation(weight, gradient, table[j, 3]))
            table[j, 0] = _minimiser(weight, gradient, table[j, 2], table[j, 3])
            change: cython.double = table[j, 0] - weight
            if change != 0:
                for p in range(column.length):
                    i: Index = column.indices[p]
                    examples[i, 1] += change * column.doubles[p] * examples[i, 0]
                common[1] += change * table[j, 5]
                common[2] += change * offset
    return largest


@cython.cfunc
@cython.inline
@cython.nogil
@cython.exceptval(check=False)
def _minimiser(
    weight: cython.double, gradient: cython.double, curvature: cython.double, penalty: cython.double
) -> cython.double:
    pulled: cython.double = curvature * weight - gradient
    return (pulled - min(max(pulled, -penalty), penalty)) / curvature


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
