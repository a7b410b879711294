"""Getting the data of a run to the workers of a dask cluster."""

import pickle
import threading
from dataclasses import dataclass
from typing import Any

_settings_lock = threading.Lock()  # dask's settings are those of the whole process


@dataclass(frozen=True, eq=False)
class Pickled:
    """Content that travels as one piece. dask's own transfer can misalign arrays, which changes how sums round."""

    content: Any

    def __reduce__(self) -> tuple[Any, ...]:
        return _unpack, (_pack(self.content),)


def upload(content: Any, client: Any) -> Any:
    """Return the future of a `Pickled`, which each worker fetches once.

    It is a task and not scattered data, so that the scheduler can make it again when its only holder is lost.
    """
    import dask

    with _settings_lock, dask.config.set({"distributed.admin.large-graph-warning-threshold": "1 PB"}):
        return client.submit(_unpack, _pack(content), pure=False)


def _pack(content: Any) -> bytes:
    from distributed.protocol.pickle import dumps

    return dumps(content)


def _unpack(packed: bytes) -> Pickled:
    return Pickled(pickle.loads(packed))
