"""Arrays and tables as compressed text, which `page/common.js` unpacks, and the room that is left for them."""

import base64
import json
import zlib
from dataclasses import dataclass
from typing import Any, TypeVar

import numpy as np

_T = TypeVar("_T")
_MANTISSA = 23


@dataclass
class Budget:
    """The bytes that the page's data may still take. Parts that grow with the data are sized by what is `left`."""

    total: int
    left: int = 0

    def __post_init__(self) -> None:
        self.left = self.total

    def take(self, part: _T) -> _T:
        """Count `part` against what is left."""
        self.left -= len(json.dumps(part))
        return part

    def spend(self, whole: _T) -> _T:
        """Count `whole`, which holds every part so far, in place of those parts."""
        self.left = self.total
        return self.take(whole)


def pack(values: Any, bits: int = _MANTISSA) -> str:
    """Return numbers as float32 with `bits` binary digits, which compress better the fewer they are.

    What is not finite becomes NaN. The bytes are grouped by their place in the number, so that they repeat in runs
    or not at all: a search for longer matches takes seven times as long and saves nothing.
    """
    with np.errstate(over="ignore"):
        numbers = np.array(values, "<f4").ravel()
    numbers[~np.isfinite(numbers)] = np.nan
    dropped = _MANTISSA - bits
    rounded = (numbers.view("<u4") + ((1 << dropped) >> 1)) >> dropped << dropped
    return _deflate(rounded.astype("<u4").view(np.uint8).reshape(-1, 4).T.tobytes(), zlib.Z_RLE)


def plain_numbers(values: Any, form: str = ".4g") -> list[float | None]:
    """Return a few numbers as plain data, rounded, with None for what is not finite."""
    return [float(format(value, form)) if np.isfinite(value) else None for value in np.asarray(values, np.float64)]


def pack_json(value: Any) -> str:
    """Return plain data, without NaN."""
    return _deflate(json.dumps(value, allow_nan=False, separators=(",", ":")).encode())


def _deflate(data: bytes, strategy: int = zlib.Z_DEFAULT_STRATEGY) -> str:
    compressor = zlib.compressobj(strategy=strategy)
    return base64.b64encode(compressor.compress(data) + compressor.flush()).decode()
