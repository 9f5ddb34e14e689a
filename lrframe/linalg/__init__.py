"""Batched small-matrix kernels, and the parts to write more. Public, so that any plugin can be as fast as ours."""

from lrframe.linalg.damping import Damping, damp
from lrframe.linalg.groups import GroupsInPlace
from lrframe.linalg.lanczos import Truncation, truncate
from lrframe.linalg.modes import multiply_modes, unfold
from lrframe.linalg.orthogonal import row_basis
from lrframe.linalg.ridge import ridge_filter, ridge_filter_in_place
from lrframe.linalg.runs import read_runs, runs_of, set_starts
from lrframe.linalg.simd.compiler import inline, kernel, subroutine
from lrframe.linalg.simd.lanes import LANES, any_lane, count_lanes, where
from lrframe.linalg.simd.memory import (
    aligned_empty,
    append_lanes,
    lanes_view,
    load,
    load_first,
    packed,
    store,
    store_first,
    write_square,
)
from lrframe.linalg.spectral import leading_vectors, shrink, singular_squares

__all__ = [
    "LANES",
    "Damping",
    "GroupsInPlace",
    "Truncation",
    "aligned_empty",
    "any_lane",
    "append_lanes",
    "count_lanes",
    "damp",
    "inline",
    "kernel",
    "lanes_view",
    "leading_vectors",
    "load",
    "load_first",
    "multiply_modes",
    "packed",
    "read_runs",
    "ridge_filter",
    "ridge_filter_in_place",
    "row_basis",
    "runs_of",
    "set_starts",
    "shrink",
    "singular_squares",
    "store",
    "store_first",
    "subroutine",
    "truncate",
    "unfold",
    "where",
    "write_square",
]
