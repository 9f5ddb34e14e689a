"""Variants, and the files of version 1 that become them. Those in released/ are from 0.2.0: never edit them."""

import itertools
import tomllib
from pathlib import Path

import numpy as np
import pytest

import lrframe
from lrframe import Condition, Pipeline, Variant, phantoms
from lrframe.engine import Traits
from tests.support import blocks, one_stage

RELEASED = Path(__file__).with_name("released")
STAGE = {"similarity": "knn", "solver": "svd"}
OVERLAPPING = [{"dimensions": 3}, {"max_volumes": 10}, {"min_volumes": 10, "max_detail": 0.8}, {"min_detail": 0.3}, {}]
IMAGES = [
    Traits("image", dimensions, volumes, detail, detail, change)
    for dimensions, volumes, detail, change in itertools.product(
        (2, 3), (1, 10, 11), (0, 0.3, 0.5, 0.8, 0.85, 5), (0, 0.7)
    )
]


@pytest.mark.parametrize(
    "document",
    [
        *(tomllib.loads(path.read_text()) for path in sorted(RELEASED.iterdir())),
        {"stage": [STAGE | {"when": when, "iterations": number} for number, when in enumerate(OVERLAPPING, 1)]},
    ],
)
def test_version_1_runs_every_stage_whose_condition_holds(document):
    pipeline, conditions = Pipeline.from_document(document), [stage.get("when", {}) for stage in document["stage"]]
    stages = Pipeline.from_document({"stage": [stage | {"when": {}} for stage in document["stage"]]}).stages
    assert Pipeline.from_document(tomllib.loads(pipeline.to_toml())) == pipeline
    for image in IMAGES:
        expected = [stage for stage, when in zip(stages, conditions, strict=True) if Condition(**when).holds(image)]
        assert pipeline.for_image(image).stages == expected


def test_a_released_record_repeats_its_run():
    noisy = blocks((40, 40))[1]
    first = lrframe.denoise(noisy, pipeline=RELEASED / "fast.toml", sigma=5)
    np.testing.assert_array_equal(lrframe.denoise(noisy, pipeline=RELEASED / "record.toml").data, first.data)


@pytest.mark.parametrize("path", [RELEASED / "default.toml", None])
def test_a_job_holds_the_tables_of_either_version(path, tmp_path):
    pipeline = Pipeline.load(path or "default")
    variants = Pipeline(variants=pipeline.variants)
    text = path.read_text().replace("description", "# description") if path else variants.to_toml()
    (tmp_path / "job.toml").write_text('input = "in"\noutput = "out"\ncontents = "fmri"\n' + text)
    (tmp_path / "in").mkdir()
    assert lrframe.Job.load(tmp_path / "job.toml").resolved().pipeline == variants.replace(contents="fmri")


def test_the_first_variant_that_fits_runs_and_none_is_an_error():
    variants = [
        Variant(description=word, when=Condition(**when), stages=one_stage().stages)
        for word, when in {"fmri": {"contents": "fmri"}, "flat": {"dimensions": 2}, "one": {"max_volumes": 1}}.items()
    ]
    result = lrframe.denoise(blocks((24, 24))[1], pipeline=Pipeline(variants=variants), sigma=5)
    assert [variant["description"] for variant in tomllib.loads(result.image.record)["variant"]] == ["flat"]
    with pytest.raises(lrframe.InputError, match=r"no variant .*contents image, dimensions 2"):
        lrframe.denoise(blocks((24, 24))[1], pipeline=Pipeline(variants=variants[:1]), sigma=5)


def test_a_name_finds_its_stage_on_any_image():
    for shape in ((24, 24), (16, 16, 16)):
        stages = lrframe.denoise(blocks(shape)[1], sigma=5, overrides={"stage.wiener.mix": 0.11}).pipeline.stages
        assert [stage.solver.name for stage in stages if stage.mix == 0.11] == ["wiener"]
    with pytest.raises(lrframe.InputError, match="named first, refine, wiener"):
        lrframe.denoise(blocks((24, 24))[1], sigma=5, overrides={"stage.weiner.mix": 0.1})


def test_a_pipeline_tuned_on_diffusion_leaves_fmri_its_own_method():
    noisy = phantoms.with_noise(phantoms.diffusion(phantoms.head((20, 20, 12)), 24)[0], 5)
    tuning = lrframe.tune(noisy, trials=2, sigma=5, search={"stage.wide.solver.strength": [0.5, 1.0]})
    tuned, start = Pipeline.from_document(tomllib.loads(tuning.pipeline.to_toml())), Pipeline.load("default")
    fmri, diffusion = (Traits(name, 3, 24, 1, 1, 1) for name in ("fmri", "diffusion"))
    assert tuned.for_image(fmri).stages == start.for_image(fmri).stages
    assert tuned.for_image(diffusion).stages == tuning.trials[tuning.chosen].pipeline.stages
