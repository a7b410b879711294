"""Small helpers for the page's sentences."""

from collections.abc import Iterable

#: The false discovery rate at which the page counts a test as significant.
FDR = 0.05

_ROOTS = {
    "group": "the {} cells",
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


def titled(title: str, key: str, default: str) -> str:
    """Add the key of a result to its title, unless it is the default one."""
    return title if key == default else f"{title} ({key})"


def root_in_words(roots: list[dict[str, str]]) -> str:
    """Say where a pseudotime starts."""
    words = []
    for root in roots:
        kind = next(kind for kind in _ROOTS if kind in root)
        is_bare_number = kind == "group" and not any(map(str.isalpha, root["group"]))
        words.append(
            f"the cells with {root['column']} {root[kind]}" if is_bare_number else _ROOTS[kind].format(root[kind])
        )
    return joined(words)
