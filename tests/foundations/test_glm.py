"""The GLM solver against likelihoods written out cell by cell, and the readers that feed it."""

import anndata as ad
import numpy as np
import pandas as pd
import pytest
from scipy import optimize, sparse, special, stats

from sincell_sc._stats import glm
from sincell_sc._stats.design import Design
from sincell_sc._store.counts import read_counts
from sincell_sc._store.design import read_covariates


def problem(family, n_cells=600, continuous=1, seed=0):
    rng = np.random.default_rng(seed)
    matrix = np.column_stack([np.ones(n_cells), rng.random(n_cells) < 0.4, rng.normal(size=(n_cells, continuous))])
    truth = rng.normal(size=(matrix.shape[1], 6)) * 0.5
    truth[0], truth[-1, 1] = [-2, -1, 0, 1, 2, 5], 3  # the second gene is too steep for the quadrature
    offset = 0.3 * matrix[:, -1] + 0.1
    predictor = matrix @ truth + offset[:, None]
    if family == "logistic":
        responses = rng.random(predictor.shape) < special.expit(predictor / 2)
    else:
        responses = rng.poisson(np.exp(predictor) * rng.gamma(2, 0.5, predictor.shape))
    return Design(matrix, offset, rng.integers(0, 3, n_cells)), responses.astype(float)


def loglik(design, y, family, coefficients, theta):
    predictor = design.matrix @ coefficients + design.offset
    if family == "logistic":
        terms = y * predictor - np.logaddexp(0, predictor)
    elif np.isinf(theta):
        terms = y * predictor - np.exp(predictor)
    else:
        terms = stats.nbinom.logpmf(y, theta, theta / (theta + np.exp(predictor))) + special.gammaln(y + 1)
    return design.weights @ (terms - y * design.offset)


@pytest.mark.parametrize("continuous", [0, 1, 2])
@pytest.mark.parametrize("family", glm.FAMILIES)
def test_fits_are_the_optimum_of_the_plain_likelihood(family, continuous):
    design, responses = problem(family, continuous=continuous)
    penalty = np.diag(np.arange(design.matrix.shape[1]) * 0.5)
    fit = glm.fit(design, sparse.csr_array(responses), family, penalty=penalty)
    assert fit.converged.all()
    assert (len(design.rows.weights) < 100) == (continuous < 2)
    for gene, y in enumerate(responses.T):

        def objective(point, y=y):
            theta = np.exp(point[-1]) if family == "negbinom" else np.inf
            return point[:-1] @ penalty @ point[:-1] / 2 - loglik(design, y, family, point[:-1], theta)

        point = np.append(fit.coefficients[gene], np.log(min(fit.theta[gene], 1e6)))
        plain = loglik(design, y, family, fit.coefficients[gene], fit.theta[gene])
        assert fit.loglik[gene] == pytest.approx(plain, abs=2e-3)
        assert objective(point) - optimize.minimize(objective, point, options={"maxiter": 4}).fun < 1e-5


def test_poisson_information_and_theta_derivatives():
    design, responses = problem("negbinom")
    fit = glm.fit(design, responses, "poisson")
    score, information = glm.theta_derivatives(design, responses, fit.coefficients)(np.full(6, 1.5))
    for gene, y in enumerate(responses.T):
        means = design.weights * np.exp(design.matrix @ fit.coefficients[gene] + design.offset)
        np.testing.assert_allclose(fit.information[gene], design.matrix.T * means @ design.matrix, rtol=1e-3)
        low, middle, high = (loglik(design, y, "negbinom", fit.coefficients[gene], t) for t in (1.499, 1.5, 1.501))
        assert score[gene] == pytest.approx((high - low) / 2e-3, abs=1e-3)
        assert information[gene] == pytest.approx((2 * middle - high - low) / 1e-6, rel=1e-3)


@pytest.mark.parametrize("family", glm.FAMILIES)
def test_empty_constant_and_separated_genes_converge(family):
    group = np.arange(200) < 80
    matrix = np.column_stack([np.ones(200), group, np.random.default_rng(0).normal(size=200), ~group])
    fit = glm.fit(Design(matrix), np.column_stack([0 * group, 1 + 0 * group, group, ~group]), family)
    assert fit.converged.all() and np.isfinite(fit.coefficients).all() and np.isinf(fit.theta).all()
    np.testing.assert_allclose(fit.loglik, 0 if family == "logistic" else [0, -200, -80, -120], atol=1e-6)


def test_counts_come_from_the_layer_then_x_then_the_counts_layer():
    counts = np.array([[0.0, 2], [3, 1]])
    adata = ad.AnnData(counts / 4, layers={"scaled": counts - 1})
    with pytest.raises(ValueError, match=r"not whole numbers: `adata.X` holds"):
        read_counts(adata)
    with pytest.warns(UserWarning, match="not whole"):
        assert read_counts(adata, whole=False).layer is None
    with pytest.raises(ValueError, match=r"layers\['scaled'\]` holds negative"):
        read_counts(adata, "scaled", whole=False)
    adata.layers["counts"] = sparse.csr_matrix(counts)
    assert read_counts(adata).totals.tolist() == [2, 4]
    adata.X = counts * 2
    assert read_counts(adata).layer is None


def test_covariates_of_any_type():
    obs = pd.DataFrame(
        {
            "a b/c": list("xyzxyzxy"),
            "flag": [True, False, False, False, True, True, False, True],
            "age": pd.array([1, 5, 2, 8, 3, 3, 9, 4], dtype="Int64"),
            "day": pd.to_datetime("2020-01-01") + pd.to_timedelta([0, 1, 1, 7, 2, 0, 0, 5], unit="D"),
            "one": 0.1,
            "gap": [1.0, *[np.nan] * 7],
        },
        index=list("abcdefgh"),
    )
    adata = ad.AnnData(obs=obs.assign(months=obs["age"] * 12))
    with pytest.warns(UserWarning, match="'one', 'months' are constant"):
        found = read_covariates(adata, ["one", "a b/c", "flag", "age", "months", "day"])
    assert found.names == ["a b/c[y]", "a b/c[z]", "flag", "age", "day"]
    assert found.values[3].tolist() == [0, 0, 0, 8, 7]
    assert read_covariates(adata, None, np.arange(3)).values.shape == (3, 0)
    with pytest.raises(ValueError, match="'gap' is missing or infinite in 7 cells"):
        read_covariates(adata, "gap")
