"""Repeatable calls to igraph, which has one random generator for the whole process."""

import random
import threading
from collections.abc import Iterator
from contextlib import contextmanager

_lock = threading.Lock()


@contextmanager
def seeded_igraph(seed: int) -> Iterator[None]:
    """Give igraph a generator of its own for one call at a time."""
    import igraph

    with _lock:
        igraph.set_random_number_generator(random.Random(seed))
        try:
            yield
        finally:
            igraph.set_random_number_generator(random)
