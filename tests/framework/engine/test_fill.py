import numpy as np
import pytest
from scipy import ndimage

from lrframe._core.threads import Workers
from lrframe.engine.fill import fill_gaps


def layer_by_layer(volume, usable, depth):
    values, filled, box = np.where(usable, volume, 0.0), usable.copy(), np.ones((3,) * volume.ndim)
    for layer in range(depth):
        new = ndimage.binary_dilation(filled, box if layer else None) & ~filled
        sums, counts = (ndimage.correlate(one.astype(float), box, mode="constant") for one in (values, filled))
        values[new], filled = sums[new] / counts[new], filled | new
    return values


@pytest.mark.parametrize("threads", [1, 4])
@pytest.mark.parametrize(("shape", "depth"), [((300, 60), 64), ((70, 68, 5), 16)])
def test_gaps_are_filled_alike_however_the_threads_share_them(shape, depth, threads):
    rng = np.random.default_rng(0)
    usable = rng.random(shape) < 0.002
    usable[len(usable) * 2 // 3 :] = False
    volume = np.where(usable, rng.normal(size=shape), np.nan).astype(np.float32)
    expected = layer_by_layer(volume, usable, depth)
    with Workers(threads) as workers:
        fill_gaps(volume[None], usable[None], workers)
    assert (expected == 0).any()
    np.testing.assert_allclose(volume, expected, atol=1e-5)
