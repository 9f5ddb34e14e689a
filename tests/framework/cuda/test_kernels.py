"""The GPU's kernels on a GPU. Without one, they are compiled for the CPU to run, and by NVIDIA's compiler."""

import dataclasses
import importlib.util
import json
import pickle
import re
import subprocess
import sys

import numpy as np
import pytest
from numba import cuda

import lrframe
from lrframe.engine import Whitening
from lrframe.engine.cuda import passes
from lrframe_plugins.similarity import Knn
from lrframe_plugins.solvers import Mppca, Svd, Wiener, Wnnm
from tests.framework.cuda import host_card
from tests.framework.cuda.cases import PRESETS, SIGMA, assert_agreement, compare, corner_cut_off, image
from tests.support import ROOT, one_stage
from tests.test_docs import examples

HAS_GPU = cuda.is_available()
FREE_BYTES = 8e6
"""Little enough that a stage takes several batches."""

PLANE, VOLUME, SMALL = (48, 53), (17, 18, 21), (9, 10, 11)
IMAGES = {
    "2-D": image(PLANE),
    "3-D": image(VOLUME),
    "faint 3-D": image(VOLUME, contrast=0.1),
    "2-D series": image((16, 18), 12),
    "short series": image(SMALL, 3),
    "changing series": image(SMALL, 12),
    "steady series": image(SMALL, 12, is_steady=True),
}


@pytest.fixture(scope="module", autouse=True)
def card():
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(passes, "free_bytes", lambda: FREE_BYTES)
        if not HAS_GPU:
            host_card.install(patch)
        yield


def on_card(pipeline):
    return lrframe.denoise(IMAGES["2-D"][1], pipeline=pipeline, sigma=SIGMA, device="cuda")


@pytest.mark.parametrize("preset", PRESETS)
@pytest.mark.parametrize("name", IMAGES)
def test_presets_agree_with_the_cpu(preset, name):
    assert_agreement(compare(*IMAGES[name], pipeline=preset))


OPTIONS = {
    "correlated": ("3-D", {"correlation": 0.2}),
    "masked": ("3-D", {"mask": corner_cut_off(VOLUME)}),
    "masked series": ("changing series", {"mask": corner_cut_off(SMALL), "pipeline": "best"}),
    "varying level": ("2-D", {"sigma": np.broadcast_to(SIGMA * np.linspace(0.7, 1.3, PLANE[1]), PLANE)}),
    "guided": ("2-D", {"guide": IMAGES["2-D"][0]}),
    "thick slices": ("3-D", {"voxel_size": (1, 3, 1)}),
    "no pilot yet": ("short series", {"pipeline": one_stage(Wiener(), series="joint", patch_size=2)}),
    "pilot": ("short series", {"pilot": IMAGES["short series"][0]}),
    "after a step": ("2-D", {"overrides": {"stage.1.whole_image": "total-variation"}}),
    "fmri": ("steady series", {"contents": "fmri"}),
    "wnnm": ("2-D", {"pipeline": one_stage(Wnnm())}),
    "mppca": ("2-D", {"pipeline": one_stage(Mppca())}),
}


@pytest.mark.parametrize("case", OPTIONS)
def test_options_agree_with_the_cpu(case):
    name, options = OPTIONS[case]
    assert_agreement(compare(*IMAGES[name], **options))


def test_what_lies_under_a_quiet_scale_is_put_back(monkeypatch):
    plain, make_scene = compare(*IMAGES["2-D"]), Whitening.scene
    monkeypatch.setattr(Whitening, "scene", lambda *given: dataclasses.replace(make_scene(*given), quiet_scale=1.5))
    quiet = compare(*IMAGES["2-D"])
    assert_agreement(quiet)
    assert abs(quiet["gain"] - plain["gain"]) > 0.05


def test_the_command_and_a_batch_use_the_card(command, tmp_path, monkeypatch):
    runs, run_on_gpu = [], passes.run_on_gpu
    monkeypatch.setattr(passes, "run_on_gpu", lambda *given: runs.append(1) or run_on_gpu(*given))
    (tmp_path / "in").mkdir()
    lrframe.save(lrframe.Image(IMAGES["3-D"][1]), "in/scan.nii")
    assert command("denoise", "in/scan.nii", "out.nii", "--sigma", SIGMA, "--device", "cuda").exit_code == 0
    assert command("batch", "in", "out", "--set", f"noise.sigma={SIGMA}", "--device", "cuda").exit_code == 0
    assert len(runs) == 2


def test_the_documented_gpu_form_agrees_with_its_cpu_form():
    namespace = {"__name__": "example"}
    exec("\n".join(examples(ROOT / "docs" / "gpu.md", "python")), namespace)
    gaps = compare(*image(PLANE, contrast=0.3), pipeline=namespace["pipeline"])
    assert_agreement(gaps)


def test_the_record_names_the_device():
    assert 'device = "cuda"' in on_card("fast").image.record


def test_a_full_card_is_explained(monkeypatch):
    monkeypatch.setattr(passes, "free_bytes", lambda: 1e5)
    with pytest.raises(lrframe.InputError, match=r"needs .* GB on the GPU"):
        on_card("fast")


class Stray(Knn):
    def match_on_card(self, card, search):
        return card.put(np.stack([search.references, search.references + search.guide.size]))


class Sideways(Knn):
    def match_on_card(self, card, search):
        return card.put(search.references[:, None])


class OnHost(Svd):
    def solve_on_card(self, card, patches, pilot):
        return patches.copy_to_host(), np.zeros(patches.shape[2])


class NotFinite(Svd):
    def solve_on_card(self, card, patches, pilot):
        return card.put(np.full(patches.shape, np.nan, np.float32)), np.zeros(patches.shape[2])


@pytest.mark.parametrize(
    ("pipeline", "message"),
    [
        (one_stage(similarity=Stray()), "'stray' returned a patch outside"),
        (one_stage(similarity=Sideways()), "'sideways' did not return 64-bit integers"),
        (one_stage(OnHost()), "'onhost' did not return float32"),
        (one_stage(NotFinite()), "'notfinite' returned NaN"),
    ],
)
def test_a_faulty_gpu_form_is_named(pipeline, message):
    with pytest.raises(lrframe.PluginError, match=message):
        on_card(pipeline)


@pytest.mark.skipif(HAS_GPU, reason="the other tests have compiled them")
@pytest.mark.skipif(importlib.util.find_spec("numba_cuda") is None, reason="NVVM comes with the cuda extra")
def test_nvidia_compiles_every_kernel():
    """The simulator checks no types."""
    for name in ("2-D", "changing series"):
        compare(*IMAGES[name])
    compare(*IMAGES["2-D"], pipeline=one_stage(flatten=0.2))
    command = [sys.executable, "-m", "tests.framework.cuda.compile_to_ptx"]
    signatures = pickle.dumps([one for one in host_card.SIGNATURES if one[0].startswith("lrframe")])
    compiled = json.loads(
        subprocess.run(command, cwd=ROOT, input=signatures, stdout=subprocess.PIPE, check=True).stdout
    )

    sources = [path.read_text() for package in ("lrframe", "plugins") for path in (ROOT / package).rglob("*.py")]
    assert len(compiled) == sum(len(re.findall("^@card_kernel", source, re.MULTILINE)) for source in sources)
    # Double precision is slow on most cards, and one stray constant would spread it through a kernel.
    for name in ("lrframe.cuda.spectral._rebuild", "lrframe.cuda.lanczos._truncate"):
        assert "fma.rn.f32" in compiled[name]
        assert ".f64" not in compiled[name]
