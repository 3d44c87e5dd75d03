import re
import shutil
from dataclasses import replace
from functools import partial
from pathlib import Path

import pytest
from pages import run_page

from pyg_gmembed import loader
from pyg_gmembed.embedding import _fit

ROOT = Path(__file__).parents[1]
PAGES = sorted([*ROOT.glob("*.md"), ROOT / "datasets/README.md", *ROOT.glob("docs/*.md")])
WITH_CODE = [page for page in PAGES if re.search("```python|\ngmembed ", page.read_text("utf-8"))]
TRAINING = ROOT / "docs/training.md"


def test_fit_is_rebuilt_from_public_parts():
    """The page asserts that the points are the same."""
    assert run_page(TRAINING)


@pytest.mark.parametrize("page", [p for p in WITH_CODE if p != TRAINING], ids=lambda p: p.stem)
def test_the_code_runs_with_training_cut_short(page, tmp_path, monkeypatch):
    def short(table, space, settings, choose=_fit.choose_recipe):
        return choose(table, space, replace(settings, steps=min(settings.steps or 20, 20)))

    monkeypatch.setattr(_fit, "choose_recipe", short)
    few_batches = partial(loader.DistancePairLoader, num_batches=5)
    monkeypatch.setattr(loader, "DistancePairLoader", few_batches)
    shutil.copytree(
        ROOT / "datasets", tmp_path / "datasets", ignore=shutil.ignore_patterns("cache")
    )
    monkeypatch.chdir(tmp_path)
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
