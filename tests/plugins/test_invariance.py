"""What is removed from a real scan should not depend on how it is stored."""

import zlib

import numpy as np
import pytest

from tests.real_scans import CHANGES, SCANS, real_scan, shifts


@pytest.mark.parametrize("name", SCANS)
def test_harmless_changes_move_what_is_removed_by_under_a_tenth(name):
    rng = np.random.default_rng(zlib.crc32(name.encode()))
    found = shifts(real_scan(name), rng.choice(CHANGES, 3, replace=False), rng)
    assert found and not {change: shift for change, shift in found.items() if abs(shift) >= 0.1}
