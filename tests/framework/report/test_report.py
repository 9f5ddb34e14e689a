import imagecodecs
import numpy as np
import pytest
from playwright.sync_api import sync_playwright

import lrframe
from lrframe import phantoms, views
from lrframe.validation import scanners
from tests.support import blocks, program

HEAD = phantoms.head((56, 60, 48))
CASES = {
    "volume": (phantoms.with_noise(HEAD, 10), 10),
    "rician": (phantoms.with_noise(HEAD, 6, "rician"), 6),
    "picture": (phantoms.with_noise(phantoms.head((200, 200)), 12), 12),
    "blocks": (blocks()[1], 5),
    "series": (phantoms.with_noise(phantoms.diffusion(phantoms.head((32, 32, 24)), 30)[0], 4), 4),
}


@pytest.mark.parametrize("case", CASES)
def test_three_levels_give_three_verdicts(case):
    noisy, sigma = CASES[case]
    names = [
        lrframe.assess(lrframe.denoise(noisy, sigma=level)).name for level in (0.2 * sigma, sigma, 3 * sigma, None)
    ]
    assert names == ["too little removed", "good", "anatomy in the residual", "good"]


def test_the_residual_alone_shows_a_pipeline_that_is_too_strong_or_too_weak():
    noisy = scanners.mri(HEAD, 8, response=scanners.transfer(HEAD.shape, "blur", 0.6)).noisy
    verdicts = [
        lrframe.assess(
            lrframe.denoise(noisy, pipeline="fast", overrides={"solver.strength": s, "similarity.group_size": 64})
        )
        for s in (0.02, 1.1, 30)
    ]
    assert [verdict.name for verdict in verdicts] == ["too little removed", "good", "anatomy in the residual"]


def test_anatomy_is_shown_upright_whatever_the_order_of_axes():
    right_front_top = np.zeros((4, 6, 8))
    right_front_top[-1, -1, -1] = 1
    turned = np.array([[0, 0, -2.0, 0], [2, 0, 0, 0], [0, 2, 0, 0], [0, 0, 0, 1]])
    for image in (
        lrframe.Image(right_front_top, np.diag([2.0, 2, 2, 1])),
        lrframe.Image(right_front_top[::-1].transpose(1, 2, 0), turned),
    ):
        shown = {view.name: (view.slices[0, 0, 0], view.aspect) for view in views.views_of(image)}
        assert shown == {"axial": (1, 4 / 6), "coronal": (1, 4 / 8), "sagittal": (1, 6 / 8)}


def test_a_result_draws_itself():
    before, after, residual = np.split(
        imagecodecs.png_decode(lrframe.denoise(CASES["volume"][0])._repr_png_()), 3, axis=1
    )
    assert after[:30, :30].std() < 0.5 * before[:30, :30].std() and abs(residual.mean() - 128) < 5


def test_the_page_works_offline_in_a_browser(command, tmp_path):
    hounsfield = lrframe.Image(7 * CASES["volume"][0] - 1000, np.diag([1.0, 1, 2, 1]))
    lrframe.save(hounsfield, tmp_path / "in.nii")
    text = "</pre><script>document.title = 'ran'</script>"
    (tmp_path / "p.toml").write_text(lrframe.Pipeline.load("default").replace(description=text).to_toml())
    outcome = command("denoise", "in.nii", "out.nii", "--report", "r.html", "--pipeline", "p.toml")
    assert outcome.exit_code == 0 and "Good." in outcome.stderr
    with sync_playwright() as driver, driver.chromium.launch(executable_path=program("chromium")) as browser:
        page, trouble = browser.new_page(offline=True), []
        page.on("pageerror", trouble.append)
        page.on("request", lambda request: request.url.startswith(("data:", "file:")) or trouble.append(request.url))
        page.goto((tmp_path / "r.html").as_uri())
        assert page.locator(".plane h2").all_inner_texts() == ["Axial", "Coronal", "Sagittal"]
        assert page.evaluate("[...document.images].every(image => image.naturalWidth > 0)")
        panel = page.locator(".wiped").first
        pictures = [panel.screenshot()]
        for control, value in [(".slice", "10"), (".wipe", "90")]:
            page.locator(control).first.fill(value)
            pictures.append(panel.screenshot())
        page.select_option("#window", index=1)
        assert len({*pictures, panel.screenshot()}) == 4
        assert page.title() == "Denoising report" and not trouble
        assert "group_size" in page.inner_text("#pipeline")
    assert (
        text in lrframe.Pipeline.load("out.nii.lrframe.toml").description
        and text not in (tmp_path / "r.html").read_text()
    )
