import hashlib
from pathlib import Path

import nibabel
import numpy as np
import pytest

import lrframe
from lrframe import phantoms
from lrframe.compression import blocks, coder
from tests.support import data_file

SAMPLES = Path(__file__).with_name("samples")


def noisy_head(shape=(30, 34, 26)):
    return phantoms.with_noise(phantoms.head(shape), 2)


def odd_array(seed):
    rng = np.random.default_rng(seed)
    shape = tuple(rng.integers(1 + seed % 2, 20, 2 + seed % 4))[:4]
    values = np.cumsum(rng.standard_normal(shape), axis=0)
    kinds = [
        lambda: (values * 10.0 ** rng.integers(-25, 25)).astype(np.float32),
        lambda: values * 10.0 ** rng.integers(-25, 25),
        lambda: (values * 300).astype(np.int16),
        lambda: (values + 1j * values[::-1]).astype(np.complex64),
        lambda: np.where(values > 1, np.nan, np.where(values < -2, -np.inf, values)).astype(np.float32),
        lambda: (values > 0).astype(np.uint8) * 255,
        lambda: np.full(shape, seed % 3, np.float32),
    ]
    return kinds[seed % len(kinds)]()


@pytest.mark.parametrize("seed", range(28))
def test_both_bounds_hold_on_the_decompressed_values(seed):
    array, share = odd_array(seed), [0.2, 0.02, 1e-4, 1e-9, 0][seed % 5]
    finite = np.isfinite(array)
    exact, side = array[finite].astype(complex), ["auto", "global", 4][seed % 3]
    for order, name, bound in [(2, "error", share), (np.inf, "max_error", share * np.abs(exact).max())]:
        back = lrframe.decompress(lrframe.compress(array, blocks=side, **{name: bound}).content).data
        assert np.linalg.norm(back[finite] - exact, order) <= share * np.linalg.norm(exact, order)
        np.testing.assert_array_equal(back[~finite], array[~finite])


@pytest.mark.parametrize("seed", range(8))
def test_the_coder_returns_any_integers(seed):
    rng = np.random.default_rng(seed)
    values = np.clip(
        rng.standard_cauchy(rng.integers(1, 9, 4)) * 10.0 ** (seed - 2), -coder.LARGEST, coder.LARGEST
    ).astype(np.int32)
    assert np.array_equal(coder.decode(coder.encode(values, seed % 4), values.shape, seed % 4), values)


@pytest.mark.parametrize("shape", [(61, 23, 9), (5, 70, 31), (7, 8, 50), (90, 41)])
def test_slabs_give_the_blocks_that_the_whole_image_gives(shape, monkeypatch):
    volumes = np.random.default_rng(0).normal(size=(3, *shape))
    blocking, found = blocks.Blocking.near(shape, (6,) * len(shape), 1.0), []
    for values in (volumes.size, 1):
        monkeypatch.setattr(blocks, "_SLAB_VALUES", values)
        found.append(np.full((*blocking.counts, 3, *blocking.sides), np.nan))
        for place, some in blocking.split(volumes, 1.0):
            found[-1][place] = some
    assert np.array_equal(*found)
    joined = np.full_like(volumes, np.nan)
    for layer, part in blocking.join(found[0].__getitem__, 3):
        joined[layer] = part
    np.testing.assert_allclose(joined, volumes, atol=1e-12)


def test_a_head_is_far_smaller_than_its_gzip_file(command):
    source = data_file("noisy/t1_siemens.nii.gz")
    assert command("compress", source, "a.lrz", "--error", 0.03).exit_code == 0
    assert command("decompress", "a.lrz", "a.nii.gz").exit_code == 0
    before, after = (nibabel.load(path).get_fdata() for path in (source, "a.nii.gz"))
    assert 0.029 < np.linalg.norm(after - before) / np.linalg.norm(before) <= 0.03
    assert source.stat().st_size > 8 * Path("a.lrz").stat().st_size


@pytest.mark.parametrize("kind", [nibabel.Nifti1Image, nibabel.Nifti2Image])
def test_the_header_scaling_and_sidecars_come_back(command, kind):
    image = kind(np.stack([noisy_head()] * 3, -1).astype(np.int16), np.diag([-1, 2, 3, 1]))
    image.header.set_slope_inter(0.37, -11)
    image.header["descrip"], image.header["cal_max"] = b"a test", 80
    image.header.extensions.append(nibabel.nifti1.Nifti1Extension("comment", b"kept"))
    image.to_filename("in.nii")
    Path("in.bval").write_text("0 1000 1000\n")
    command("compress", "in.nii", "a.lrz", "--max-error", 1)
    command("decompress", "a.lrz", "out.nii")
    before, after = nibabel.load("in.nii"), nibabel.load("out.nii")
    length = before.dataobj.offset
    assert Path("out.nii").read_bytes()[:length] == Path("in.nii").read_bytes()[:length]
    assert 0.5 < np.abs(after.get_fdata() - before.get_fdata()).max() <= 1
    assert Path("out.bval").read_text() == "0 1000 1000\n"


def test_a_ratio_is_of_real_file_sizes(command):
    lrframe.save(lrframe.Image(noisy_head()), "in.nii.gz")
    command("compress", "in.nii.gz", "a.lrz", "--ratio", 12)
    assert 12 <= Path("in.nii.gz").stat().st_size / Path("a.lrz").stat().st_size < 13


def test_any_damage_is_refused():
    content = lrframe.compress(noisy_head(), error=0.1).content
    for place in [0, 9, 13, 40, len(content) // 2, len(content) - 1]:
        for damaged in (content[:place], content[:place] + bytes([content[place] ^ 1]) + content[place + 1 :]):
            with pytest.raises(lrframe.InputError, match="damaged"):
                lrframe.decompress(damaged)


def test_a_later_format_is_named():
    body = bytearray(lrframe.compress(noisy_head(), error=0.1).content[:-32])
    body[8] = 2
    with pytest.raises(lrframe.InputError, match="format version 2"):
        lrframe.decompress(bytes(body) + hashlib.sha256(body).digest())


@pytest.mark.parametrize("name", ["blocks", "global", "corrected", "complex"])
def test_files_of_format_1_still_open(name):
    """Never make these samples again: they stand for what users have stored."""
    with np.load(SAMPLES / "values.npz") as expected:
        np.testing.assert_allclose(lrframe.decompress(SAMPLES / f"{name}.lrz").data, expected[name], atol=1e-4)


@pytest.mark.parametrize(
    ("words", "message"),
    [
        (["a.lrz"], "give one of"),
        (["a.lrz", "--error", 3], "under 1"),
        (["a.lrz", "--ratio", 1e9], "lower ratio"),
        (["a.lrz", "--error", 0.1, "--blocks", "big"], "auto, global"),
        (["a.nii.gz", "--error", 0.1], ".lrz"),
        (["in.nii", "--error", 0.1, "--overwrite"], "is an input"),
    ],
)
def test_bad_requests_write_nothing(command, tmp_path, words, message):
    lrframe.save(lrframe.Image(noisy_head()), "in.nii")
    result = command("compress", "in.nii", *words)
    assert (result.exit_code, [path.name for path in tmp_path.iterdir()]) == (2, ["in.nii"])
    assert message in result.output


@pytest.mark.parametrize("name", ["out.npy", "out.tif", "out.nii"])
@pytest.mark.parametrize(("dtype", "slope"), [(np.int16, 0.001), (np.int64, 1)])
def test_lossless_is_lossless_in_every_format(command, name, dtype, slope):
    image = nibabel.Nifti1Image(noisy_head().astype(dtype), np.eye(4), dtype=dtype)
    image.header.set_slope_inter(slope, 0)
    image.to_filename("in.nii")
    command("compress", "in.nii", "a.lrz", "--max-error", 0)
    assert command("decompress", "a.lrz", name).exit_code == 0
    assert np.array_equal(lrframe.load(name).data, lrframe.load("in.nii").data)
    assert name != "out.nii" or nibabel.load(name).get_data_dtype() == dtype


def test_dicom_is_compressed_as_whole_numbers():
    image = lrframe.load(next(data_file("dicom").rglob("cr_monochrome1.dcm")))
    content = lrframe.compress(image, max_error=0).content
    assert np.array_equal(lrframe.decompress(content).data, image.data)
    assert len(content) < 1.05 * len(lrframe.compress(image.data.astype(np.int32), max_error=0).content)


@pytest.mark.parametrize(("size", "bound"), [(1e-320, 1.0), (1e-320, 1e-321), (1.0, 1e-320), (1e300, 1e308)])
def test_a_bound_is_kept_at_the_ends_of_double_precision(size, bound):
    values = size * np.random.default_rng(0).normal(size=(16, 16, 12))
    restored = lrframe.decompress(lrframe.compress(values, max_error=bound).content)
    assert np.abs(restored.data - values).max() <= bound
