"""The directive `drawn`: the figure that a page's examples have drawn up to that point, with a caption.

Those examples also show all that they print, where the source leaves out details with "...".
"""

import contextlib
import doctest
import io
import os
from pathlib import Path

from docutils import nodes
from sphinx.util.docutils import SphinxDirective

_BEFORE_IMAGES_ARE_COLLECTED = 100


class Drawn(SphinxDirective):
    has_content = True

    def run(self):
        self.assert_has_content()
        text, messages = self.parse_inline(" ".join(self.content), lineno=self.lineno)
        return [nodes.figure("", nodes.caption("", "", *text), drawn=True), *messages]


def _draw(app, doctree):
    import matplotlib.pyplot as plt

    if app.builder.name == "doctest":
        return
    steps = list(doctree.findall(lambda node: _is(node, "testnodetype") or _is(node, "drawn")))
    while steps and not _is(steps[-1], "drawn"):
        steps.pop()
    folder = Path(app.srcdir) / "generated" / "figures"
    folder.mkdir(parents=True, exist_ok=True)
    names = {}
    for number, node in enumerate(steps):
        if not _is(node, "drawn"):
            node.rawsource = _transcript(node.astext(), names)
            node[:] = [nodes.Text(node.rawsource)]
            continue
        if not plt.get_fignums():
            raise ValueError(f"No example of {app.env.docname} draws the figure: {node.astext()}")
        path = folder / f"{app.env.docname}-{number}.png"
        plt.savefig(path, dpi=150, bbox_inches="tight")
        width = f"{plt.gcf().get_figwidth() * 96:.0f}px"
        plt.close("all")
        uri = "/" + os.path.relpath(path, app.srcdir).replace(os.sep, "/")
        node.insert(0, nodes.image(uri=uri, alt=node.astext(), width=width))


def _transcript(block, names):
    """Run the examples of a block, and return them with their output."""
    with contextlib.redirect_stdout(io.StringIO()) as text:
        for piece in doctest.DocTestParser().parse(block):
            if isinstance(piece, str):
                print(piece, end="")
            else:
                print(">>> " + "\n... ".join(piece.source.splitlines()))
                exec(compile(piece.source, "<example>", "single"), names)
    return text.getvalue().strip()


def _is(node, kind):
    return isinstance(node, nodes.Element) and kind in node


def setup(app):
    app.add_directive("drawn", Drawn)
    app.connect("doctree-read", _draw, priority=_BEFORE_IMAGES_ARE_COLLECTED)
    return {"parallel_read_safe": True}
