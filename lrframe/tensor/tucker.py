"""Tucker decompositions: a small core, and an orthonormal basis for each mode."""

import math
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass

import numpy as np

from lrframe._core.arrays import Array, Shape
from lrframe.tensor.algebra import mode_product, mode_products, squared_norm
from lrframe.tensor.approximation import Approximation
from lrframe.tensor.subspaces import SAFETY, Ranks, checked_ranks, leading, prepared, rank_within, sketched

# For a longer mode, improving the last round's basis is much quicker than a new eigendecomposition.
_LONGEST_FRESH_MODE = 1000

type Finder = Callable[[Array, int, int, Array | None], Array]
"""Given a tensor, a mode, a rank and any earlier basis, returns the mode's leading vectors."""


@dataclass(frozen=True, eq=False)
class Tucker(Approximation):
    core: Array
    factors: list[Array]
    """For each mode, (length, rank), with orthonormal columns."""

    @property
    def ranks(self) -> Shape:
        return self.core.shape

    @property
    def shape(self) -> Shape:
        return tuple(map(len, self.factors))

    @property
    def arrays(self) -> list[Array]:
        return [self.core, *self.factors]

    def to_array(self) -> Array:
        return mode_products(self.core, self.factors)


def hosvd(tensor: Array, ranks: Ranks = None, *, error: float | None = None) -> Tucker:
    """Return the truncated higher-order SVD, for given ranks or the ranks that keep the relative error in a bound.

    Each mode is truncated before the next is decomposed (Vannieuwenhoven et al., 2012). That has the error bound of
    truncating them all at once, at a small part of the cost. A rank of None keeps the whole mode.
    """
    return hooi(tensor, ranks, error=error, iterations=0)


def hooi(
    tensor: Array, ranks: Ranks = None, *, error: float | None = None, iterations: int = 20, tolerance: float = 2e-3
) -> Tucker:
    """Return the best approximation of rank (R1, ..., RK), by higher-order orthogonal iteration from `hosvd`.

    It stops when a round lowers the error by less than the share `tolerance` of it.
    """
    tensor = prepared(tensor, error)
    wanted = checked_ranks(ranks, error, tensor.shape)
    # NIfTI arrays lie in Fortran order. Their transposes need no copy.
    way = -1 if tensor.flags.f_contiguous and not tensor.flags.c_contiguous else 1
    tensor = np.ascontiguousarray(tensor.T if way < 0 else tensor)
    if error is None:
        core, bases = truncate(tensor, wanted[::way], exact_vectors)
    else:
        core, bases = _truncate_within(tensor, error)
    core, bases, _ = refine(tensor, core, bases, exact_vectors, iterations, tolerance)
    factors = [
        np.eye(length, dtype=core.dtype) if basis is None else basis
        for basis, length in zip(bases, tensor.shape, strict=True)
    ]
    return Tucker(core.T if way < 0 else core, factors[::way])


def exact_vectors(tensor: Array, mode: int, rank: int, start: Array | None) -> Array:
    if start is not None and len(start) > _LONGEST_FRESH_MODE:
        return sketched(tensor, mode, rank, np.random.default_rng(0), start=start, passes=3)
    return leading(tensor, mode, rank)[0]


def truncate(tensor: Array, ranks: Sequence[int | None], find: Finder) -> tuple[Array, list[Array | None]]:
    """Return the core and the bases of the modes that have a rank."""
    bases: list[Array | None] = [None] * tensor.ndim
    # Long modes cost the most, so they wait for a smaller tensor, unless they are the ones that make it smaller.
    modes = [
        (tensor.shape[mode] / max(1 - rank / tensor.shape[mode], 1e-9), mode, rank)
        for mode, rank in enumerate(ranks)
        if rank
    ]
    for _, mode, rank in sorted(modes):
        bases[mode] = basis = find(tensor, mode, rank, None)
        tensor = mode_product(tensor, basis.conj().T, mode)
    return tensor, bases


def _truncate_within(tensor: Array, error: float) -> tuple[Array, list[Array | None]]:
    """The squared errors of the modes add up, so each takes an equal share of what the ones before it left."""
    allowed = error**2 * squared_norm(tensor) * SAFETY
    bases: list[Array | None] = [None] * tensor.ndim
    for done, mode in enumerate(np.argsort(tensor.shape, kind="stable").tolist()):
        vectors, squares = leading(tensor, mode, error=error)
        rank, dropped = rank_within(squares, allowed / (tensor.ndim - done))
        bases[mode], allowed = vectors[:, :rank], allowed - dropped
        tensor = mode_product(tensor, vectors[:, :rank].conj().T, mode)
    return tensor, bases


def refine(
    tensor: Array, core: Array, bases: list[Array | None], find: Finder, iterations: int, tolerance: float
) -> tuple[Array, list[Array | None], int]:
    """Fit each basis in turn to the tensor as the others see it. Also return the number of rounds."""
    cut = [mode for mode, basis in enumerate(bases) if basis is not None and basis.shape[1] < len(basis)]
    if len(cut) < 2 or iterations < 1:
        return core, bases, 0
    bases, total = list(bases), squared_norm(tensor)
    error = math.sqrt(max(total - squared_norm(core), 0))

    def fit(part: Array, modes: list[int]) -> Array:
        """Fit some modes of a tensor whose others are projected, and return the core. Halves share their products."""
        if len(modes) == 1:
            bases[modes[0]] = find(part, modes[0], core.shape[modes[0]], bases[modes[0]])
            return project(part, bases, modes)
        first, second = modes[: len(modes) // 2], modes[len(modes) // 2 :]
        fit(project(part, bases, second), first)
        return fit(project(part, bases, first), second)

    for rounds in range(1, iterations + 1):  # noqa: B007
        # Bases that only rotate their mode make no difference to the others.
        core, before = project(fit(tensor, cut), bases, set(range(tensor.ndim)) - set(cut)), error
        error = math.sqrt(max(total - squared_norm(core), 0))
        if before - error <= tolerance * before:
            break
    return core, bases, rounds


def project(tensor: Array, bases: Sequence[Array | None], modes: Collection[int] | None = None) -> Array:
    """Take some modes, or all that have a basis, to their coordinates in it."""
    chosen = [basis if modes is None or mode in modes else None for mode, basis in enumerate(bases)]
    return mode_products(tensor, [None if basis is None else basis.conj().T for basis in chosen])
