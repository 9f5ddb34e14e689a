import tomllib
from pathlib import Path

import numpy as np
import pytest

import lrframe
from lrframe import Pipeline
from lrframe.engine import Traits
from lrframe.pipeline.overrides import parse_assignments
from lrframe.plugin import SpectralSolver
from tests.support import SIGMA, blocks, one_stage, rms

SAMPLE = Path(__file__).with_name("version-1.toml")
STAGE = '[[stage]]\nsimilarity = "knn"\nsolver = "svd"\n'
VARIANT = "[[variant]]\n" + STAGE.replace("stage", "variant.stage")


def load_text(tmp_path, text, encoding="utf-8"):
    path = tmp_path / "mine.toml"
    path.write_bytes(text.encode(encoding))
    return Pipeline.load(path)


def contains(whole, part):
    if isinstance(part, dict):
        return all(contains(whole[key], value) for key, value in part.items())
    if isinstance(part, list):
        return all(contains(*pair) for pair in zip(whole, part, strict=True))
    return whole == part or whole["name"] == part


def test_a_version_1_file_opens_whole_and_runs():
    document, written = Pipeline.load(SAMPLE).to_document(), tomllib.loads(SAMPLE.read_text())
    del written["version"]
    stages = written.pop("stage")
    written["variant"] = [{"when": stages[0].pop("when"), "stage": stages}, {"stage": stages[1:]}]
    assert contains(document, written)
    clean, noisy = blocks()
    assert rms(lrframe.denoise(noisy, pipeline=SAMPLE).data - clean) < 0.35 * SIGMA


@pytest.mark.parametrize("name", ["fast", "default", "best", SAMPLE])
def test_text_round_trip(name, tmp_path):
    pipeline = Pipeline.load(name)
    assert load_text(tmp_path, pipeline.to_toml()) == pipeline


def test_a_file_saved_on_windows_reads_the_same(tmp_path):
    assert load_text(tmp_path, SAMPLE.read_text().replace("\n", "\r\n"), "utf-8-sig") == Pipeline.load(SAMPLE)
    with pytest.raises(lrframe.InputError, match="save it as UTF-8"):
        load_text(tmp_path, SAMPLE.read_text(), "utf-16")


@pytest.mark.parametrize(
    ("text", "complaint"),
    [
        (STAGE + STAGE + "patch_sise = 4", "stage 2: unknown key 'patch_sise'; did you mean 'patch_size'"),
        (STAGE.replace('"svd"', '"wnmm"'), "stage 1: solver: unknown solver 'wnmm'; did you mean 'wnnm'"),
        (STAGE.replace('"knn"', '{ name = "knn", groupsize = 3 }'), "similarity 'knn'.*did you mean 'group_size'"),
        (STAGE.replace('"knn"', '{ name = "knn", group_size = 0 }'), "group_size = 0: should be greater"),
        (STAGE.replace('"knn"', "{ group_size = 3 }"), "similarity: 'name' is missing"),
        (STAGE.replace("solver", "sovler"), "did you mean 'solver'"),
        (STAGE.replace('solver = "svd"', ""), "'solver' is missing"),
        (STAGE.replace('"svd"', '"os:system"'), "unknown solver"),
        (STAGE.replace('"svd"', "{ name = [1] }"), "unknown solver"),
        (STAGE.replace("[[stage]]", "[stage]"), "double brackets"),
        (STAGE.replace("stage", "stages"), "did you mean 'stage'"),
        (STAGE + "patch_size = 2.5", "patch_size = 2.5: should be a whole number"),
        (STAGE + "iterations = true", "iterations = True"),
        (STAGE + "blur = nan", "blur = nan"),
        (STAGE + "patch_size = 3\nstep = 4", "gaps"),
        (STAGE + "when = { dimension = 2 }", "when: .*did you mean 'dimensions'"),
        ('[noise]\nmodel = "Rician"\n' + STAGE, "noise: .*did you mean 'rician'"),
        ("version = 3\n" + STAGE, "newer lrframe"),
        ("version = 2\n" + STAGE + "when = { dimensions = 2 }", "stage 1: .*belongs to a"),
        (VARIANT + STAGE, "either"),
        (VARIANT + VARIANT + "stepp = 2", "variant 2: stage 1: .*did you mean 'step'"),
        ("[[variant]]", r"variant 1: .*\[\[variant.stage\]\]"),
        (VARIANT.replace("]]", ']]\nwhen = { contents = "fmir" }', 1), "when: .*did you mean 'fmri'"),
        (STAGE + 'name = "solver"', "is not a key of a stage"),
        (2 * (STAGE + 'name = "a"\n'), "two stages are named 'a'"),
        ("[[stage]\n", "not valid TOML.*line 1"),
        ("", r"\[\[stage\]\]"),
        ("#" * 2**21, "too large"),
    ],
    ids=lambda value: value[-30:],
)
def test_mistakes_are_named_with_their_place(tmp_path, text, complaint):
    with pytest.raises(lrframe.InputError, match=rf"mine\.toml: .*{complaint}"):
        load_text(tmp_path, text)


def overridden(*assignments):
    volume = Traits("image", 3, 1, 1, 1, 0)
    return Pipeline.load(SAMPLE).for_image(volume).override(parse_assignments(assignments))


def test_set_reaches_every_kind_of_key():
    changed = overridden("stage.2.patch_size=[3, 3, 2]", "noise.model=rician", "stage.1.solver.strength=2")
    assert (changed.stages[1].patch_size, changed.noise.model) == ([3, 3, 2], "rician")
    assert [stage.solver.strength for stage in changed.stages] == [2, 0.7]
    assert [stage.step for stage in overridden("step=2").stages] == [2, 2]
    assert [stage.similarity.group_size for stage in overridden("stage.similarity.group_size=9").stages] == [9, 9]
    assert overridden("noise.estimator.samples=700").noise.estimator.samples == 700
    assert overridden("stage.1.patch_size=2").stages[0].step == 2
    swapped = overridden("stage.1.solver.name=wnnm", "solver.weight=4")
    assert (swapped.stages[0].solver.weight, swapped.stages[1].solver.name) == (4, "wiener")


@pytest.mark.parametrize(
    ("assignment", "complaint"),
    [
        ("stage.0.step=2", "numbered from 1 to 2"),
        ("stepp=2", "did you mean 'step'"),
        ("solver.strenght=2", "did you mean 'strength'"),
        ("step.x=2", "is a value"),
        ("stage=2", "name a key"),
        ("step", "KEY=VALUE"),
    ],
)
def test_bad_assignments_are_explained(assignment, complaint):
    with pytest.raises(lrframe.InputError, match=complaint):
        overridden(assignment)


def test_set_counts_the_stages_that_run():
    result = lrframe.denoise(blocks((40, 40))[1], pipeline=SAMPLE, overrides={"stage.1.patch_size": 5})
    assert [(stage.solver.name, stage.patch_size) for stage in result.pipeline.stages] == [("wiener", [5, 5])]


def test_a_plugin_object_needs_no_packaging_even_with_overrides():
    class Leading(SpectralSolver):
        count: int = 1

        def gain(self, spectrum):
            return np.broadcast_to(np.arange(spectrum.eigenvalues.shape[1]) < self.count, spectrum.eigenvalues.shape)

    result = lrframe.denoise(blocks()[1], pipeline=one_stage(Leading()), overrides={"solver.count": 3})
    assert (result.rank == 3).all()


def test_a_record_repeats_its_run_and_asks_for_its_mask(tmp_path, caplog):
    _, noisy = blocks()
    mask = noisy > 0
    mask[:5] = False
    first = lrframe.denoise(noisy, mask=mask, voxel_size=(1, 1, 3))
    record = load_text(tmp_path, first.image.record)
    assert record.record["versions"]["lrframe"] == lrframe.__version__
    np.testing.assert_array_equal(
        lrframe.denoise(noisy, pipeline=record, mask=mask, voxel_size=(1, 1, 3)).data, first.data
    )
    with pytest.raises(lrframe.InputError, match="--mask"):
        lrframe.denoise(noisy, pipeline=record)
    lrframe.denoise(noisy * 2, pipeline=record)
    assert "another image" in caplog.text
