"""The docs' examples run, their links lead somewhere, and the reference is current."""

import doctest
import re
import tomllib
from pathlib import Path

import numpy as np
import pytest

import lrframe
from lrframe import phantoms
from lrframe.validation import load_suite
from lrframe.validation.classes import labelled_sets
from lrframe.validation.restorations import restorations_in
from tests.reference import PAGE, reference_page
from tests.support import ROOT

PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]


def examples(page, language):
    return re.findall(f"```{language}\n(.*?)```", page.read_text(encoding="utf-8"), re.DOTALL)


def pages_with(language):
    return pytest.mark.parametrize(
        "page", [page for page in PAGES if examples(page, language)], ids=lambda page: page.name
    )


@pages_with("python")
def test_python_examples_run(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    namespace = {"__name__": "example"}
    exec("\n".join(examples(page, "python")), namespace)
    assert "lrframe" in namespace


@pytest.mark.parametrize("name", lrframe.__all__)
def test_each_public_name_has_an_example_that_runs(name, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    names = {"lrframe": lrframe, "phantoms": phantoms, "np": np, "Path": Path, "__name__": "example"}
    example = doctest.DocTestParser().get_doctest(getattr(lrframe, name).__doc__, names, name, None, None)
    failed, attempted = doctest.DocTestRunner(optionflags=doctest.ELLIPSIS, verbose=False).run(example)
    assert attempted, "its docstring has no example"
    assert not failed


@pages_with("toml")
def test_toml_examples_load(page, tmp_path):
    for text in examples(page, "toml"):
        path = tmp_path / "example.toml"
        path.write_text(text, encoding="utf-8")
        if "[[image]]" in text:
            for seed, (key, name) in enumerate(re.findall(r'^(\w+) = "(.*\.nii\.gz)"', text, re.MULTILINE)):
                values = np.random.default_rng(seed).random((40, 40, 2, 2) if key == "repeats" else (40, 40, 2))
                (file := tmp_path / name.replace("*", "1")).parent.mkdir(exist_ok=True)
                lrframe.save(lrframe.Image(values), file)
            assert load_suite(path).candidates
        elif "[[classes]]" in text:
            (tmp_path / "faces.npz").touch()
            assert labelled_sets(tomllib.loads(text), tmp_path)
        elif "[[restoration]]" in text:
            lrframe.save(lrframe.Image(phantoms.head((16, 16, 12))), tmp_path / "head.nii.gz")
            assert restorations_in(tomllib.loads(text), tmp_path)
        elif text.startswith("input ="):
            assert lrframe.Job.load(path).output
        else:
            assert lrframe.Pipeline.load(path).stages


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for name, anchor in re.findall(r"\]\(([\w./-]*)#?([\w-]*)\)", page.read_text(encoding="utf-8")):
        target = Path(page.parent, name or page.name)
        assert target.exists()
        if anchor:
            titles = re.findall("^#+ (.*)", target.read_text(encoding="utf-8"), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", title).lower().replace(" ", "-") for title in titles]


def test_the_reference_is_current():
    assert PAGE.read_text(encoding="utf-8") == reference_page(), "run python -m tests.reference"
