"""The measures that run Hugging Face models."""

import json

import numpy as np
import pytest

import lrframe
from lrframe import phantoms
from lrframe.metrics import psnr
from lrframe.testing import check_plugin
from lrframe_plugins.similarity import DeepFeatures, Semantic
from tests.support import one_stage

torch = pytest.importorskip("torch", reason="needs the models extra")
transformers = pytest.importorskip("transformers", reason="needs the models extra")


def saved(folder, build):
    torch.manual_seed(0)
    build().save_pretrained(folder)
    return str(folder)


@pytest.fixture(scope="module")
def deeplab(tmp_path_factory):
    """DeepLabV3 on MobileNetV2, small and untrained."""
    config = transformers.MobileNetV2Config(depth_multiplier=0.25, output_stride=8, num_labels=4, initializer_range=0.3)
    return saved(tmp_path_factory.mktemp("deeplab"), lambda: transformers.MobileNetV2ForSemanticSegmentation(config))


@pytest.fixture(scope="module")
def encoder(tmp_path_factory):
    config = transformers.Dinov2Config(hidden_size=24, num_hidden_layers=1, num_attention_heads=2)
    return saved(tmp_path_factory.mktemp("encoder"), lambda: transformers.Dinov2Model(config))


def test_both_keep_the_contract(deeplab, encoder):
    check_plugin(Semantic(model=deeplab))
    check_plugin(DeepFeatures(model=encoder))


def test_a_volume_is_segmented_slice_by_slice(deeplab):
    labels = Semantic(model=deeplab).features(phantoms.head((5, 70, 90)), None)
    assert labels.shape == (1, 5, 70, 90)
    assert 1 < len(np.unique(labels)) <= 4


def test_a_models_own_code_is_never_run(tmp_path):
    (tmp_path / "config.json").write_text(
        json.dumps({"auto_map": {"AutoConfig": "own.Config", "AutoModel": "own.Model"}})
    )
    (tmp_path / "own.py").write_text(f"open({str(tmp_path / 'ran')!r}, 'w')")
    with pytest.raises(lrframe.InputError, match="cannot be loaded"):
        DeepFeatures(model=str(tmp_path)).features(phantoms.head((64, 64)), None)
    assert not (tmp_path / "ran").exists()


def test_pretrained_features_alone_find_usable_groups():
    clean = phantoms.head((112, 112))
    noisy = phantoms.with_noise(clean, 20)
    try:
        result = lrframe.denoise(noisy, pipeline=one_stage(None, DeepFeatures(share=1)), sigma=20)
    except lrframe.InputError as error:
        pytest.skip(str(error))
    assert psnr(clean, result.data) > psnr(clean, noisy) + 3
