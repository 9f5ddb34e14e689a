"""Real ultrasound screens: what is drawn on them stays, and so does the anatomy."""

import numpy as np
from scipy import ndimage

import lrframe
from tests.support import data_file


def test_resized_lettering_and_boxes_are_untouched():
    image = lrframe.load(data_file("dicom/single/us_rgb.dcm"))
    change = np.abs(lrframe.denoise(image).data - image.data).max(axis=-1)
    above_the_scan, label_on_the_scan, side_of_a_box = np.s_[:52], np.s_[69:75, 5:20], np.s_[78:144, 273]
    for drawn in (above_the_scan, label_on_the_scan, side_of_a_box):
        is_ink = image.data[drawn].max(axis=-1) > 100
        assert is_ink.sum() > 40 and not change[drawn][is_ink].any()
    assert np.median(change[150:165, 20:300]) > 3


def test_a_cine_keeps_its_toolbar_and_its_myocardium():
    image = lrframe.load(data_file("noisy/us_echo_cine.dcm"))
    result = lrframe.denoise(image, pipeline="fast").data
    np.testing.assert_array_equal(result[222:], image.data[222:])

    def blurred(values, width):
        return ndimage.gaussian_filter(values[:215, 70:260].mean(axis=-1), (width, width, 0))

    # A wall is some ten pixels thick, and a grain of speckle two.
    wall = blurred(image.data, 3) > 30
    before, after = ((blurred(values, 1) - blurred(values, 3))[wall] for values in (image.data, result))
    assert after @ before / (before @ before) > 0.9
