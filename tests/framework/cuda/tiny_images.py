"""Print how far the CUDA path is from the CPU, on images small enough for Numba's simulator to interpret."""

import json

from tests.framework.cuda.cases import PRESETS, compare, corner_cut_off, image

# Groups smaller than these windows, so that matching has a choice to make.
_SMALL_GROUPS = {"similarity.group_size": 6}
_PLANE, _VOLUME, _SERIES = (13, 14), (6, 7, 7), (3, 3, 4)
# In so few voxels, a phantom at full contrast has nothing that repeats.
_CONTRAST = 0.15

CASES = {
    f"{preset} {name}": (image(*shapes, contrast=_CONTRAST), {"pipeline": preset, **options})
    for preset in PRESETS
    for name, shapes, options in [
        ("2-D", [_PLANE], {"overrides": _SMALL_GROUPS}),
        ("3-D", [_VOLUME], {"overrides": _SMALL_GROUPS}),
        ("4-D", [_SERIES, 11], {}),
    ]
} | {
    "correlated": (image(_VOLUME, contrast=_CONTRAST), {"correlation": 0.2, "overrides": _SMALL_GROUPS}),
    "masked": (image(_PLANE, contrast=_CONTRAST), {"mask": corner_cut_off(_PLANE), "overrides": _SMALL_GROUPS}),
}

if __name__ == "__main__":
    print(json.dumps({name: compare(*images, **options) for name, (images, options) in CASES.items()}))
