import re
import shutil
from functools import partial
from pathlib import Path

import pytest
from pages import run_page

from pyg_gmembed import loader
from pyg_gmembed.training._config import FitConfig

ROOT = Path(__file__).parents[1]
PAGES = sorted([*ROOT.glob("*.md"), ROOT / "datasets/README.md", *ROOT.glob("docs/*.md")])
WITH_CODE = [page for page in PAGES if re.search("```python|\ngmembed ", page.read_text("utf-8"))]
RELEASED = sorted(ROOT.glob("tests/released_manual/*.md"))


@pytest.fixture
def in_a_checkout(tmp_path, monkeypatch):
    shutil.copytree(
        ROOT / "datasets", tmp_path / "datasets", ignore=shutil.ignore_patterns("cache")
    )
    monkeypatch.chdir(tmp_path)


@pytest.mark.parametrize("page", WITH_CODE, ids=lambda page: page.stem)
def test_the_manual_runs_as_written(page, in_a_checkout):
    assert run_page(page)


@pytest.mark.parametrize("page", RELEASED, ids=lambda page: page.stem)
def test_a_released_manual_runs_with_training_cut_short(page, in_a_checkout, monkeypatch):
    def short(checked=FitConfig.checked, **options):
        return checked(**options | {"steps": min(options["steps"] or 20, 20)})

    if page.name != "training.md":  # which asserts that its own stages give the points of `fit`
        monkeypatch.setattr(FitConfig, "checked", short)
    few_batches = partial(loader.DistancePairLoader, num_batches=5)
    monkeypatch.setattr(loader, "DistancePairLoader", few_batches)
    assert run_page(page)


def test_links_lead_somewhere():
    for page in PAGES:
        for file, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text("utf-8")):
            target = page.parent / file if file else page
            assert target.exists(), f"{page.name}: {file}"
            if anchor:
                headings = re.findall(r"(?m)^#+ (.*)", target.read_text("utf-8").lower())
                slugs = [re.sub(r"[^\w -]", "", heading).replace(" ", "-") for heading in headings]
                assert anchor in slugs, f"{page.name}: {file}#{anchor}"
