"""Turn each notebook into a page of the manual, with its outputs and figures.

A run is kept for as long as the notebook and the package stay the same, so the manual shows what the tests have run.
"""

import base64
import hashlib
import os
import shutil
import sys
import tempfile
from pathlib import Path

import nbformat
from nbclient import NotebookClient

ROOT = Path(__file__).resolve().parents[2]
NOTEBOOKS = sorted((ROOT / "notebooks").glob("*.ipynb"))
RUNS = ROOT / "docs" / "_build" / "notebooks"


def execute(path, runs=RUNS):
    """Run a notebook in an empty folder, keep the run, and return it."""
    kept = _kept(path, runs)
    environment = {name: value for name, value in os.environ.items() if name != "MPLBACKEND"}  # it would hide figures
    with tempfile.TemporaryDirectory() as folder:
        client = NotebookClient(nbformat.read(path, 4), timeout=600, resources={"metadata": {"path": folder}})
        notebook = client.execute(env=environment)
    runs.mkdir(parents=True, exist_ok=True)
    for earlier in runs.glob(f"{path.stem}.*.ipynb"):
        earlier.unlink()
    nbformat.write(notebook, kept)
    return notebook


def executed(path, runs=RUNS):
    """Return the kept run of a notebook if it is current, or else a new one."""
    kept = _kept(path, runs)
    return nbformat.read(kept, 4) if kept.exists() else execute(path, runs)


def write_page(notebook, page):
    """Write a notebook as Markdown, with its figures beside it. Warnings and progress bars are left out."""
    blocks = []
    for cell in notebook.cells:
        blocks.append(cell.source if cell.cell_type == "markdown" else _fenced("python", cell.source))
        for output in cell.get("outputs", []):
            data = output.get("data", {})
            if "image/png" in data:
                image = page.with_name(f"{page.stem}-{len(blocks)}.png")
                image.write_bytes(base64.b64decode(data["image/png"]))
                blocks.append(f"![The figure that the code above draws]({image.name})")
            elif "text/html" in data:
                blocks.append(_fenced("{raw} html", f'<div class="cell_output">{data["text/html"]}</div>'))
            elif "text/plain" in data or output.get("name") == "stdout":
                blocks.append(
                    _fenced("{code-block} text", ":class: printed\n\n" + (data.get("text/plain") or output.text))
                )
    page.write_text("\n\n".join(blocks) + "\n", encoding="utf-8")


def _fenced(kind, text):
    return f"````{kind}\n{text.rstrip()}\n````"


def _kept(path, runs):
    digest = hashlib.sha256(sys.version.encode())
    for file in [path, *sorted((ROOT / "src").rglob("*.py"))]:
        digest.update(file.read_bytes())
    return runs / f"{path.stem}.{digest.hexdigest()[:16]}.ipynb"


def _write_pages(app):
    folder = Path(app.srcdir) / "generated" / "notebooks"
    shutil.rmtree(folder, ignore_errors=True)
    folder.mkdir(parents=True)
    for path in NOTEBOOKS:
        notebook = nbformat.read(path, 4) if app.builder.name == "doctest" else executed(path)
        write_page(notebook, folder / f"{path.stem}.md")


def setup(app):
    app.connect("builder-inited", _write_pages)
    return {"parallel_read_safe": True}
