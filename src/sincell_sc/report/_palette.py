"""One colour for each name, wherever on the page it appears."""

from collections.abc import Iterable

from .._plotting.colors import palette

_N_FIRST = 8  # those of the figures, which stay distinct for colour-blind readers
_FURTHER = (
    *("#8C510A", "#E7298A", "#1B2A6B", "#66A61E", "#B2182B", "#00CED1"),
    *("#FB9A99", "#005A32", "#CAB2D6", "#DFC27D", "#B2DF8A", "#4D004B"),
)


class Palette:
    """A branch, a lineage and a group of one name share a colour. No other name gets it while there are enough."""

    def __init__(self) -> None:
        self._colors = [*palette(_N_FIRST), *_FURTHER]
        self._given: dict[str, str] = {}

    def of(self, names: Iterable[object]) -> list[str]:
        """Return the colours of some names. Different names among them never share one."""
        texts = list(map(str, names))
        own = dict.fromkeys(texts, "")
        for name in own:
            if name in self._given and self._given[name] not in own.values():
                own[name] = self._given[name]
        used = set(self._given.values())
        offered = [*sorted(self._colors, key=used.__contains__), *palette(len(self._colors) + len(own))]
        free = (color for color in dict.fromkeys(offered) if color not in own.values())
        for name, color in own.items():
            own[name] = color or next(free, offered[len(self._given) % len(offered)])
            self._given.setdefault(name, own[name])
        return [own[name] for name in texts]
