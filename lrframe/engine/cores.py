"""The core of a local window: the patches up to half a step from its reference. Together the cores cover the image."""

import dataclasses
import functools
import math

import numpy as np

from lrframe._core.arrays import Indices, Shape
from lrframe.engine.grid import Grid
from lrframe.engine.stage import MAX_CANDIDATES, Layout, Stage
from lrframe.plugin import Search


def blended_part(stage: Stage, layout: Layout, grid: Grid) -> tuple[Shape | None, int]:
    """Return how far a stage's cores reach, if it has any, and how many of a group's first patches it blends."""
    if stage.blend != "core" or not stage.similarity.fills_window:
        return None, MAX_CANDIDATES if stage.blend == "group" else 1
    reach = [min(step // 2, radius) for step, radius in zip(layout.step, layout.radius, strict=True)]
    room = [length - side + 1 for length, side in zip(grid.shape, layout.patch, strict=True)]
    return grid.arrange(reach), math.prod(map(min, [2 * along + 1 for along in reach], room, strict=True))


def core_first(search: Search, reach: Shape) -> Indices:
    """Return each reference's whole window: the reference, the other patches within `reach` of it, and the rest.

    At a border the core moves inwards and keeps its size, as the window does.
    """
    core, corners = dataclasses.replace(search, radius=reach), search.candidates()
    insets = np.unravel_index(core.window_corners - search.window_corners, search.guide.shape)
    places = np.indices(search.window_shape, sparse=True)
    beyond = [place - inset.reshape(-1, *[1] * len(places)) for place, inset in zip(places, insets, strict=True)]
    outside = [(along < 0) | (along >= side) for along, side in zip(beyond, core.window_shape, strict=True)]
    turns = functools.reduce(np.logical_or, outside).reshape(corners.shape).astype(np.int8)
    turns -= corners == search.references[:, None]
    return np.take_along_axis(corners, np.argsort(turns, axis=1, kind="stable"), axis=1)
