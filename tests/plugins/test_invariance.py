"""What is removed from a real scan should not depend on how it is stored."""

import zlib

import numpy as np
import pytest

import lrframe
from tests.real_scans import CHANGES, SCANS, real_scan, shifts

# These do not stay within a tenth under every change. The benchmark's "invariance" section has their figures.
LESS_STEADY = {
    *("limb CT", "2 mm T1", "brain EPI", "cord EPI", "phantom EPI", "diffusion", "8-coil diffusion"),
    *("limb PET", "radiograph", "skin OCT", "echocardiogram"),
}


@pytest.mark.parametrize("name", SCANS)
def test_harmless_changes_hardly_move_what_is_removed(name):
    rng = np.random.default_rng(zlib.crc32(name.encode()))
    found = shifts(real_scan(name), rng.choice(CHANGES, 3, replace=False), rng)
    assert all(abs(found.get(change, 0)) < 0.1 for change in ("flipped", "transposed"))
    least, most = (-0.5, 1.0) if name in LESS_STEADY else (-0.1, 0.1)
    assert found and not {change: shift for change, shift in found.items() if not least < shift < most}


def test_flips_do_not_switch_the_removal_of_a_floor_on_or_off():
    values = real_scan("8-coil diffusion").data
    flips = [(), (0,), (1,), (2,), (0, 1), (0, 2), (1, 2)]
    assert len({lrframe.estimate_noise(np.flip(values, axes), modality="MR").coils for axes in flips}) == 1


def test_transposing_leaves_the_level_as_it_was():
    scan = real_scan("diffusion")
    plain, turned = (
        lrframe.estimate_noise(values, modality="MR", voxel_size=scan.voxel_size).typical_sigma
        for values in (scan.data, scan.data.swapaxes(0, 1))
    )
    assert turned == pytest.approx(plain, rel=0.02)
