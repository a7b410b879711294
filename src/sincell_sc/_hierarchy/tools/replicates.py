"""In-silico replicates."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np
import pandas as pd
from scipy import sparse

from ... import _store
from ..._checks import RNGLike, check_count, resolve_seed
from ..._compute.runner import within_n_jobs
from ..._matrix import dense
from ..._store import HIGHLY_VARIABLE, MaskVar
from ..._store.inputs import is_dense
from ..._store.statements import write_statement
from ..inputs.noise import Dispersion, NoiseOptions, SpikeIns
from ..replicates import check_replicate_size, draw_replicates
from ..replicates_noise import NoiseModel

if TYPE_CHECKING:
    from anndata import AnnData


@within_n_jobs
def replicates(
    adata: AnnData,
    model: NoiseModel = "variance_deciles",
    *,
    n_replicates: int = 1,
    no_expr: float | None = None,
    dispersion: Dispersion | None = None,
    spike_ins: SpikeIns | None = None,
    logged: bool | None = None,
    base: float | None = None,
    pseudocount: float | None = None,
    layer: str | None = None,
    mask_var: MaskVar = HIGHLY_VARIABLE,
    rng: RNGLike = 0,
    n_jobs: int | None = None,
) -> AnnData:
    """Return in-silico replicates of the cells: each is its cell plus noise that is learnt from the data.

    :func:`~sincell_sc.tl.support` draws its own replicates and does not need these.

    Parameters
    ----------
    adata
        Annotated data, usually on a log scale. It is not changed.
    model
        `"variance_deciles"` adds uniform noise with the variance of a random gene in the same decile of the mean, and
        `"cv2_deciles"` with that gene's squared coefficient of variation (CV²). `"lognormal"` adds normal noise to
        the detected log values, and dropout. `"negative_binomial"` draws counts around the cell's own.
    n_replicates
        The number of replicates of each cell.
    no_expr
        For `"lognormal"`: a value above this is detected; 0.5 by default.
    dispersion
        For `"negative_binomial"`: where each gene's CV² comes from. `"observed"` (the default) is its own; `"fitted"`
        is a0 + a1 / mean, fitted to all genes of `adata` or to `spike_ins`. Or give it: a number, a `var` column or
        one value for each gene of `adata`.
    spike_ins
        For `"negative_binomial"`: the genes to fit the CV² to, as a boolean `var` column or array.
    logged
        Whether the values are logarithms. By default that is read from them.
    base
        For `"negative_binomial"`: the base of the logarithm; by default the one that the values show.
    pseudocount
        For `"negative_binomial"`: what was added before the logarithm; 1 by default.
    layer
        The layer to read instead of `X`.
    mask_var
        The genes to use: a boolean `var` column or array, or `None` for all. Constant genes stay constant.
    rng
        The seed.
    n_jobs
        The number of workers; all cores by default. It never changes the result.

    Returns
    -------
    The replicates on the genes of `mask_var`, on the scale of the input and sparse if that is. Those of one cell are
    adjacent. `obs` has their cell's annotation, its name in `source_cell` and their number, from 0, in `replicate`.

    References
    ----------
    - Juliá, Telenti and Rausell 2015: Sincell's in-silico replicates.
    - Brennecke et al. 2013: the CV² of `dispersion="fitted"`.

    Examples
    --------
    >>> import sincell_sc as scs
    >>> adata = scs.datasets.myoblasts()
    >>> replicates = scs.pp.replicates(adata, n_replicates=2, mask_var="vignette")
    >>> replicates.shape
    (542, 575)
    >>> replicates.obs["replicate"].head(4).tolist()
    [0, 1, 0, 1]
    """
    from anndata import AnnData
    from anndata.utils import make_index_unique

    if not isinstance(adata, AnnData):
        _store.check_writable(adata, "replicates")
    n_replicates = check_count("n_replicates", n_replicates)
    seed = resolve_seed(rng)
    mask = _store.gene_mask(adata, mask_var)
    check_replicate_size(n_replicates * adata.n_obs, int(mask.sum()), "n_replicates")
    matrix = _store.read_matrix(adata, layer, mask)
    options = NoiseOptions(model, no_expr, dispersion, spike_ins, logged, base, pseudocount)
    noise, settings = options.fit_as_stored(adata, layer, np.flatnonzero(mask), matrix)

    matrix = dense(matrix) if is_dense(adata, layer) else matrix
    sources, numbers = np.divmod(np.arange(adata.n_obs * n_replicates), n_replicates)
    values = draw_replicates(matrix, sources, noise, seed=seed, n_jobs=n_jobs)
    obs = adata.obs.iloc[sources].assign(source_cell=pd.Categorical(adata.obs_names)[sources], replicate=numbers)
    names = make_index_unique(adata.obs_names)
    obs.index = [f"{name}-rep{number}" for name in names for number in range(n_replicates)]
    result = AnnData(sparse.csr_matrix(values) if sparse.issparse(values) else values, obs, adata.var[mask].copy())
    if "log1p" in adata.uns and settings.get("base", True):
        result.uns["log1p"] = dict(adata.uns["log1p"])
    if logged is None and base is None and pseudocount is None:  # noise wipes out the traces that the kind is read from
        stored = _store.read_kind(adata, layer)
        write_statement(result, None, stored.kind, stored.base)
    settings |= {"n_replicates": n_replicates, "layer": layer, "rng": seed}
    _store.write(result, "replicates", call="pp.replicates", settings=settings)
    return result
