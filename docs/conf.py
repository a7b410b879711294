import os

os.environ["MPLBACKEND"] = "Agg"

project = "sincell_sc"
extensions = [
    "myst_parser",
    "sphinx.ext.autodoc",
    "sphinx.ext.autosummary",
    "sphinx.ext.doctest",
    "sphinx.ext.napoleon",
]
exclude_patterns = ["_build"]
html_theme = "sphinx_book_theme"
myst_heading_anchors = 3
default_role = "code"
autodoc_typehints = "none"
napoleon_use_rtype = False
napoleon_custom_sections = [("Returns", "notes_style")]
