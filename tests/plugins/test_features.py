"""What is plain in a real scan is still there after a preset."""

import numpy as np
import pytest

import lrframe
from tests.insertion import SITES, lesions_kept, spheres_kept

LEAST_KEPT = 0.75
PRESETS = ["fast", "default", "best"]
# The slowest preset runs on the smallest site of each modality.
CASES = [(site, preset) for site in SITES for preset in PRESETS[:2]]
CASES += [(site, "best") for site in ("CT, phantom", "PET, phantom", "OCT, skin")]


@pytest.mark.parametrize("site", SITES)
def test_each_site_is_denoised_at_all(site):
    """An image that comes back unchanged would keep every feature."""
    image, tissue = SITES[site].image, SITES[site].tissue
    assert (image.data - lrframe.denoise(image, pipeline="fast").data)[tissue].std() > 0.3 * image.data[tissue].std()


@pytest.mark.parametrize(("site", "preset"), CASES)
def test_inserted_features_keep_their_contrast(site, preset):
    for diameter, shares in SITES[site].contrast_kept(pipeline=preset).items():
        assert np.mean(shares) >= LEAST_KEPT, diameter


@pytest.mark.parametrize("site", ["CT, liver", "MRI"])
def test_dark_features_keep_their_contrast(site):
    for diameter, shares in SITES[site].contrast_kept(sign=-1, pipeline="fast").items():
        assert np.mean(shares) >= LEAST_KEPT, diameter


@pytest.mark.parametrize("preset", PRESETS)
def test_every_nema_sphere_keeps_its_contrast(preset):
    assert min(spheres_kept(pipeline=preset).values()) >= LEAST_KEPT


@pytest.mark.parametrize("preset", PRESETS)
def test_every_plain_ms_lesion_keeps_its_contrast(preset):
    assert min(lesions_kept(pipeline=preset)) >= LEAST_KEPT
