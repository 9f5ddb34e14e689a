from pathlib import Path

import numpy as np
import pytest
from skimage.transform import iradon, radon

import lrframe
from lrframe import phantoms
from tests.support import rms


@pytest.mark.parametrize(("size", "arc"), [(48, 180), (49, 360)])
def test_few_views_give_more_than_filtered_back_projection(command, size, arc):
    truth, angles = np.pad(phantoms.head((size - 8, size - 8)), 4), np.linspace(0, arc, 15, endpoint=False)
    truth *= np.hypot(*(np.indices(truth.shape) - size // 2)) < size // 2 - 1
    np.save("in.npy", sinogram := radon(truth, angles))
    assert "inferred" in command("reconstruct", "in.npy", "out.npy", "--arc", str(arc)).output
    assert rms(np.load("out.npy") - truth) < 0.5 * rms(iradon(sinogram, angles) - truth)
    assert command("reconstruct", "in.npy", "in.npy", "--overwrite").exit_code == 2


def test_a_sinogram_with_its_axes_swapped_is_noticed(caplog):
    sinogram = radon(np.pad(phantoms.head((22, 22)), 5), np.arange(30) * 6)
    lrframe.reconstruct(sinogram)
    assert not caplog.text
    lrframe.reconstruct(sinogram.T)
    assert "fits the data far worse" in caplog.text


@pytest.mark.parametrize(
    ("values", "angles", "message"),
    [
        (np.ones((9, 9), complex), None, "k-space"),
        (np.ones((9, 4)), [0, 90], "4 views"),
        (np.ones((1, 9)), None, "needs"),
    ],
)
def test_what_is_no_sinogram_is_refused(values, angles, message):
    with pytest.raises(lrframe.InputError, match=message):
        lrframe.reconstruct(values, angles=angles)


def test_a_reconstruction_does_not_claim_to_be_denoised(command):
    np.save("in.npy", radon(np.pad(phantoms.head((16, 16)), 4), np.arange(10) * 18))
    command("reconstruct", "in.npy", "out.mif")
    assert "Reconstructed by lrframe" in command("info", "out.mif").output
    assert b"command_history: lrframe\n" in Path("out.mif").read_bytes()
