"""Small helpers for the page's sentences."""

from collections.abc import Iterable

#: The false discovery rate at which the page counts a test as significant.
FDR = 0.05

_ROOTS = {
    "cell": "the cell {}",
    "gene": "the cells highest in {}",
    "tip": "the tip {}",
    "times": "the earliest cells by {}",
}


def counted(number: int, noun: str, plural: str | None = None) -> str:
    """Return "1 cell" or "1,200 cells"."""
    return f"{number:,} {noun if number == 1 else plural or f'{noun}s'}"


def joined(words: Iterable[object]) -> str:
    """Return "a, b and c"."""
    *first, last = map(str, words)
    return f"{', '.join(first)} and {last}" if first else last


def cells_of(label: object) -> str:
    """Return "Ductal cells"; "T cells" for the label "T cell"; and for a number, words that read as no count."""
    text = str(label)
    if not any(map(str.isalpha, text)):
        return f"cells labelled {text}"
    return f"{text.removesuffix('s')}s" if text.lower().endswith((" cell", " cells")) else f"{text} cells"


def titled(title: str, key: str, default: str) -> str:
    """Add the key of a result to its title, unless it is the default one."""
    return title if key == default else f"{title} ({key})"


def root_in_words(roots: list[dict[str, str]]) -> str:
    """Say where a pseudotime starts."""
    return joined(map(_root, roots))


def _root(root: dict[str, str]) -> str:
    if "group" not in root:
        return next(words.format(root[kind]) for kind, words in _ROOTS.items() if kind in root)
    group = root["group"]
    return f"the {cells_of(group)}" if any(map(str.isalpha, group)) else f"the cells with {root['column']} {group}"
