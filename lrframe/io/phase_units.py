"""The units that scanners and converters store a phase in."""

import numpy as np

from lrframe.errors import InputError, suggest
from lrframe.image import Image

PHASE_TURNS = {"radians": 2 * np.pi, "degrees": 360.0, "signed-4096": 8192.0, "unsigned-4096": 4096.0}
"""A full turn in each unit. The signed integers run from -4096 to 4095, the unsigned from 0 to 4095."""
_LOWEST_INTEGERS = {"signed-4096": -4096, "unsigned-4096": 0}
_NEARLY_ALL = 0.95


def full_turn(phase: Image, units: str | None) -> float:
    """Return a full turn in the units given, or else in those that the sidecar or the range of values shows."""
    finite = phase.data[np.isfinite(phase.data)]
    low, high = (float(finite.min()), float(finite.max())) if finite.size else (0.0, 0.0)
    evident = _by_range(low, high)
    if not (units := units or ("radians" if phase.units == "rad" else evident)):
        raise InputError(
            f"the phase runs from {low:g} to {high:g} in unknown units, which is not a full cycle in radians or in a "
            f"scanner's integers; give --phase-units: {', '.join(PHASE_TURNS)}"
        )
    if (turn := PHASE_TURNS.get(units)) is None:
        raise InputError(f"unknown phase units '{units}'; {suggest(units, PHASE_TURNS)}")
    if high - low > 1.01 * turn:
        raise InputError(f"the phase runs from {low:g} to {high:g}, which is more than a full cycle in units '{units}'")
    if evident not in (None, units):
        raise InputError(
            f"the phase runs from {low:g} to {high:g}, which is a full cycle in units '{evident}', not in '{units}'; "
            "leave out --phase-units"
        )
    return turn


def _by_range(low: float, high: float) -> str | None:
    """The phase of noise takes every value, so a scan's phase covers one turn."""
    if _NEARLY_ALL < (high - low) / PHASE_TURNS["radians"] < 1.005:
        return "radians"
    for units, lowest in _LOWEST_INTEGERS.items():
        turn = PHASE_TURNS[units]
        if lowest <= low and high <= lowest + turn and high - low > _NEARLY_ALL * turn:
            return units
    return None
