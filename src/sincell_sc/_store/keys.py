"""The names under which results lie in an AnnData. They are part of the stored format."""

from __future__ import annotations

from dataclasses import dataclass


class _Entry:
    """An entry whose suffix is the attribute's own name."""

    def __set_name__(self, owner: type, name: str) -> None:
        self.suffix = name

    def __get__(self, keys: Keys, owner: type) -> str:
        return keys.named(self.suffix)


@dataclass(frozen=True)
class Keys:
    """The entries of the result that the user called `key`: `Keys("hierarchy").branch` is "hierarchy_branch"."""

    key: str

    backbone = _Entry()
    branch = _Entry()
    branches = _Entry()
    cluster = _Entry()
    cluster_support = _Entry()
    clusters = _Entry()
    commitment = _Entry()
    connectivities = _Entry()
    connectivity = _Entry()
    correlations = _Entry()
    distances = _Entry()
    enrichment = _Entry()
    error_models = _Entry()
    fate = _Entry()
    fates = _Entry()
    fork_genes = _Entry()
    genes = _Entry()
    hub_score = _Entry()
    knots = _Entry()
    lineage = _Entry()
    lineage_pseudotime = _Entry()
    lineage_weights = _Entry()
    loadings = _Entry()
    offset = _Entry()
    pseudotime = _Entry()
    reason = _Entry()
    resampled = _Entry()
    row = _Entry()
    share = _Entry()
    structure = _Entry()
    support = _Entry()
    sweep = _Entry()
    time = _Entry()
    tree = _Entry()
    weights = _Entry()

    @property
    def embedding(self) -> str:
        """The result's coordinates in `obsm`."""
        return f"X_{self.key}"

    def named(self, suffix: str) -> str:
        """Return an entry that is named at run time, or that only its own feature reads."""
        return f"{self.key}_{suffix}"
