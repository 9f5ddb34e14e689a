"""Sort a series' frames into stacks: grids of positions by volumes that can be denoised as one image."""

import dataclasses
from collections import Counter, defaultdict
from collections.abc import Callable, Hashable, Iterable
from dataclasses import dataclass

import numpy as np

from lrframe._core.arrays import Shape
from lrframe.errors import InputError
from lrframe.io.dicom.acquisitions import separate_acquisitions
from lrframe.io.dicom.diffusion import NO_DIRECTION
from lrframe.io.dicom.frames import INTENSITY, Frame

_SAME_DIRECTION = 1e-3
# Prospective motion correction turns and moves each volume a little.
_SAME_DIRECTION_OF_MOSAICS = 0.1
_DRIFT = 0.25
_SAME_PLACE = 0.1
"""In pixels."""
_KEPT_AS_THEY_ARE = ("phase", "map", "localiser")
_NAMED = 4


@dataclass(frozen=True)
class Stack:
    slices: list[list[Frame]]
    """By position along the normal, then by volume."""
    series_shape: Shape
    """Time runs fastest, then echoes."""
    kind: str

    @property
    def first(self) -> Frame:
        return self.slices[0][0]

    @property
    def frames(self) -> list[Frame]:
        return [frame for volumes in self.slices for frame in volumes]

    @property
    def is_placed(self) -> bool:
        return _is_placed(self.first)

    @property
    def spatial_shape(self) -> Shape:
        return (*self.first.shape[::-1], len(self.slices)) if self.is_placed else self.first.shape

    @property
    def is_measured(self) -> bool:
        """Whether it holds intensities with noise, and not angles or values worked out from other images."""
        return self.kind not in _KEPT_AS_THEY_ARE


def stacks_of(frames: list[Frame]) -> list[Stack]:
    """Return the stacks, the main one first."""
    groups = [
        part
        for alike in grouped(_with_traces_apart(frames), _likeness)
        for parallel in _by_orientation(alike)
        for part in _without_overlaps(_by_location_if_unplaced(parallel))
    ]
    return sorted(map(ordered, groups), key=lambda stack: (not stack.is_measured, -len(stack.frames)))


def grouped[Member](members: Iterable[Member], key: Callable[[Member], Hashable]) -> list[list[Member]]:
    groups = defaultdict(list)
    for member in members:
        groups[key(member)].append(member)
    return list(groups.values())


def listed(names: Iterable[str]) -> str:
    names = list(dict.fromkeys(names))
    return ", ".join(names[:_NAMED]) + (f" and {len(names) - _NAMED} more" if len(names) > _NAMED else "")


def _is_placed(frame: Frame) -> bool:
    return bool(frame.position and frame.orientation)


def _likeness(frame: Frame) -> Hashable:
    # With no position, nothing says that two files show the same thing.
    alone = None if _is_placed(frame) else frame.instance
    return frame.shape, frame.colour, frame.kind, frame.view, len(frame.spacing), frame.is_tile, alone


def _with_traces_apart(frames: list[Frame]) -> list[Frame]:
    """Among diffusion images with directions, one that has weight but no direction is their average."""
    directed = [frame.b_value for frame in frames if frame.b_value and frame.gradient != NO_DIRECTION]
    if not directed:
        return frames
    least = max(min(directed), 50)

    def settled(frame: Frame) -> Frame:
        if frame.gradient != NO_DIRECTION or not frame.b_value:
            return frame
        if frame.has_scaled_b:
            return dataclasses.replace(frame, b_value=0.0)
        return dataclasses.replace(frame, kind="map") if frame.b_value >= least else frame

    return list(map(settled, frames))


def _by_orientation(frames: list[Frame]) -> list[list[Frame]]:
    groups: list[list[Frame]] = []
    for same in grouped(frames, lambda frame: frame.orientation + frame.spacing):
        near = (group for group in groups if _are_parallel(group[0], same[0]))
        if group := next(near, None):
            group += same
        else:
            groups.append(same)
    return groups


def _are_parallel(one: Frame, other: Frame) -> bool:
    tolerance = _SAME_DIRECTION_OF_MOSAICS if one.is_tile else _SAME_DIRECTION
    return all(abs(a - b) < tolerance for a, b in zip(one.orientation, other.orientation, strict=True)) and all(
        abs(a / b - 1) < _SAME_DIRECTION for a, b in zip(one.spacing, other.spacing, strict=True)
    )


def _by_location_if_unplaced(frames: list[Frame]) -> list[Frame]:
    """An anonymiser may give every slice the same position."""
    positions, locations = {frame.position for frame in frames}, {frame.location for frame in frames}
    if len(positions) > 1 or np.ptp(list(locations)) < 0.1 or not _is_placed(frames[0]):
        return frames
    doubt = "its slices have a location, but all the same position"
    return [dataclasses.replace(one, position=tuple(one.location * one.normal), doubt=doubt) for one in frames]


def _by_position(frames: list[Frame]) -> list[list[Frame]]:
    first = frames[0]
    if not _is_placed(first):
        return [frames]
    if first.is_tile:
        return sorted(
            grouped(frames, lambda frame: frame.corner), key=lambda same: float(same[0].position @ first.normal)
        )
    depths = np.array([frame.position for frame in frames]) @ first.normal
    order = np.argsort(depths, kind="stable")
    gaps = np.diff(depths[order])
    parts = np.split(order, np.flatnonzero(gaps > _SAME_PLACE * min(first.spacing or (1,))) + 1)
    # Volumes whose slices have drifted still leave equal bunches, far apart beside their own width.
    drift = _DRIFT * min(gaps.max(initial=0), abs(first.thickness) or np.inf)
    bunches = np.split(order, np.flatnonzero(gaps > drift) + 1)
    if (
        1 < len(bunches) < len(parts)
        and len(set(map(len, bunches))) == 1
        and np.ptp(depths[bunches], axis=1).max() <= drift
    ):
        parts = bunches
    return [[frames[index] for index in part] for part in parts]


def _without_overlaps(frames: list[Frame]) -> list[list[Frame]]:
    """Split frames that share a plane without being volumes of one series."""
    slices = _by_position(frames)
    if not _is_placed(frames[0]):
        return [frames]
    if len(slices) == len(frames):
        return separate_acquisitions(slices) or [frames]
    if len({frame.is_derived for frame in frames}) > 1:
        maps = [dataclasses.replace(frame, kind="map") for frame in frames if frame.is_derived]
        return [*_without_overlaps([frame for frame in frames if not frame.is_derived]), *_without_overlaps(maps)]
    if len(quantities := grouped(frames, lambda frame: frame.quantity)) > 1:
        return [part for same in quantities for part in _without_overlaps(same)]
    # Stations of a whole-body scan lie side by side in the same planes.
    axes = (
        np.reshape(frames[0].orientation, (2, 3)) / (np.multiply(frames[0].spacing or 1, frames[0].shape)[::-1, None])
    )
    stations = grouped(frames, lambda frame: tuple(np.rint(4 * axes @ np.subtract(frame.position, frames[0].position))))
    if len(stations) > 1 and any(
        np.ptp([axes @ frame.position for frame in same], axis=0).max() > 0.2 for same in slices
    ):
        return stations
    return separate_acquisitions(slices) or [frames]


def ordered(frames: list[Frame]) -> Stack:
    slices = [sorted(same, key=_sequence) for same in _by_position(frames)]
    _check_complete(slices)
    slices = [_matched(same, slices[0]) for same in slices]
    count, echoes = len(slices[0]), Counter(frame.echo for frame in slices[0])
    is_grid = 1 < len(echoes) < count and len(set(echoes.values())) == 1 and not any(one.b_value for one in frames)
    series_shape = (count // len(echoes), len(echoes)) if is_grid else (count,) * (count > 1)
    kind = frames[0].kind
    return Stack(slices, series_shape, "colour image" if kind == INTENSITY and frames[0].is_colour else kind)


def _sequence(frame: Frame) -> tuple[object, ...]:
    return frame.echo, frame.order, frame.index


def _check_complete(slices: list[list[Frame]]) -> None:
    for same in slices:
        if twins := next((group for group in grouped(same, _sequence) if len(group) > 1), None):
            raise InputError(
                f"{listed(frame.name for frame in twins)} are duplicates: nothing in their position, time or number "
                "tells them apart. Move all but one away"
            )
    counts = Counter(map(len, slices))
    usual = max(counts, key=lambda count: (counts[count], count))
    for number, same in enumerate(slices, start=1):
        if len(same) != usual:
            fault = (
                "a duplicate is among them, or files are missing"
                if len(same) > usual == 1
                else "a file is missing or extra"
            )
            raise InputError(
                f"slice {number} of {len(slices)} has {len(same)} images ({listed(frame.name for frame in same)}), "
                f"but the others have {usual}: {fault}"
            )


def _matched(frames: list[Frame], model: list[Frame]) -> list[Frame]:
    """Give a slice's volumes the model's order of gradients, since some scanners number their files at random."""

    def weighting(frame: Frame) -> Hashable:
        return frame.echo, frame.b_value, frame.gradient

    if len(frames) == 1 or Counter(map(weighting, frames)) != Counter(map(weighting, model)):
        return frames
    waiting = {weighting(group[0]): iter(group) for group in grouped(frames, weighting)}
    return [next(waiting[weighting(frame)]) for frame in model]
