"""Every notebook runs from top to bottom, and the manual shows that run."""

import runpy
from pathlib import Path
from types import SimpleNamespace

import nbformat
import pytest

pages = SimpleNamespace(**runpy.run_path(str(Path(__file__).parents[1] / "docs" / "_extensions" / "notebook_pages.py")))


@pytest.mark.parametrize("path", pages.NOTEBOOKS, ids=lambda path: path.stem)
def test_notebook_runs_and_its_page_has_figures(path, tmp_path):
    pages.write_page(pages.execute(path), tmp_path / "page.md")
    figures = list(tmp_path.glob("*.png"))
    assert figures and all(f"({figure.name})" in (tmp_path / "page.md").read_text("utf-8") for figure in figures)


def test_a_run_is_kept_until_the_notebook_changes(tmp_path):
    def printed(word):
        notebook = nbformat.v4.new_notebook()
        notebook.cells = [nbformat.v4.new_code_cell(f"import os; print('{word}', os.getpid())", id="cell")]
        nbformat.write(notebook, tmp_path / "a.ipynb")
        return pages.executed(tmp_path / "a.ipynb", tmp_path / "runs").cells[0].outputs[0].text

    assert printed("one") == printed("one")
    assert printed("two").startswith("two")
