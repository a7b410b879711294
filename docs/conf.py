import os
import sys
from pathlib import Path

os.environ["MPLBACKEND"] = "Agg"
os.environ["TQDM_DISABLE"] = "1"
sys.path.insert(0, str(Path(__file__).with_name("_extensions")))

project = "sincell_sc"
extensions = [
    "example_figures",
    "myst_parser",
    "notebook_pages",
    "sphinx.ext.autodoc",
    "sphinx.ext.autosummary",
    "sphinx.ext.doctest",
    "sphinx.ext.napoleon",
]
exclude_patterns = ["_build"]
html_theme = "sphinx_book_theme"
html_title = "sincell_sc"
html_theme_options = {"navbar_persistent": [], "footer_content_items": []}
html_static_path = ["_static"]
html_css_files = ["manual.css"]
myst_heading_anchors = 3
default_role = "code"
autodoc_typehints = "none"
napoleon_use_rtype = False
napoleon_custom_sections = [("Returns", "notes_style")]
