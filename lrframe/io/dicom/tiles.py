"""Cut a sheet of tiled slices into frames: a Siemens mosaic, or a UIH grid."""

import dataclasses
import math
from typing import TYPE_CHECKING, Any

import numpy as np

from lrframe.errors import InputError
from lrframe.io.dicom.tags import Tags
from lrframe.io.dicom.vendors import Vendor

if TYPE_CHECKING:
    from lrframe.io.dicom.frames import Frame


def mosaic_tiles(sheet: Frame, vendor: Vendor) -> list[Frame]:
    count = vendor.mosaic_count
    per_side = math.ceil(math.sqrt(count))
    rows, columns = _tile_shape(sheet, count, per_side, per_side)
    if not (sheet.position and sheet.orientation and sheet.spacing and sheet.thickness):
        raise InputError("it is a mosaic with no position, orientation or spacing")
    # The position is that of a picture as large as the sheet, with the same centre as the first slice.
    along, down = np.reshape(sheet.orientation, (2, 3))
    inset = down * sheet.spacing[0] * (sheet.shape[0] - rows) + along * sheet.spacing[1] * (sheet.shape[1] - columns)
    normal, stated = sheet.normal, vendor.csa("SliceNormalVector")
    doubt = None if len(stated) == 3 else "the mosaic has lost the private header that says which way its slices run"
    step = abs(sheet.thickness) * (normal if doubt or normal @ stated > 0 else -normal)
    positions = np.add(sheet.position, inset / 2 + np.arange(count)[:, None] * step).tolist()
    return _tiles(dataclasses.replace(sheet, shape=(rows, columns), doubt=doubt), per_side, positions)


def grid_tiles(sheet: Frame, grid: list[Tags]) -> list[Frame]:
    """A grid has no empty row, and states each slice's position."""
    per_row = math.ceil(math.sqrt(len(grid)))
    shape = _tile_shape(sheet, len(grid), math.ceil(len(grid) / per_row), per_row)
    positions = [tile.numbers("ImagePositionPatient", 3) for tile in grid]
    if not (all(positions) and sheet.orientation):
        raise InputError("it is a grid of slices with no position or orientation")
    return _tiles(dataclasses.replace(sheet, shape=shape), per_row, positions)


def _tile_shape(sheet: Frame, count: int, per_column: int, per_row: int) -> tuple[int, int]:
    if sheet.shape[0] % per_column or sheet.shape[1] % per_row:
        raise InputError(f"it is a mosaic whose {count} tiles do not divide its {sheet.shape} pixels")
    return sheet.shape[0] // per_column, sheet.shape[1] // per_row


def _tiles(model: Frame, per_row: int, positions: list[Any]) -> list[Frame]:
    rows, columns = model.shape
    return [
        dataclasses.replace(
            model, corner=(tile // per_row * rows, tile % per_row * columns), position=tuple(position), tile=tile
        )
        for tile, position in enumerate(positions)
    ]
