import itertools

import numpy as np
import pytest
from scipy.sparse import csr_array
from scipy.special import logsumexp, xlogy

from maskshed_stages.papers.mean_field import Rows, mean_field


def random_field(seed, strength, least=0.0):
    rng = np.random.default_rng(seed)
    sites, labels = rng.integers(2, 7), rng.integers(2, 4)
    upper = np.triu(rng.uniform(least, strength, (sites, sites)) * (rng.random((sites, sites)) < 0.6), 1)
    return rng.uniform(0, 3, (sites, labels)).astype(np.float32), (upper + upper.T).astype(np.float32)


def solve(unary, coupling, tolerance=1e-12, max_sweeps=500):
    sparse = csr_array(coupling)
    return mean_field(unary, Rows(sparse.indptr, sparse.indices, sparse.data), tolerance, max_sweeps)


def enumerate_field(unary, coupling):
    """Every labelling, (N, S), and its energy."""
    labellings = np.array(list(itertools.product(range(unary.shape[1]), repeat=len(unary))))
    differ = labellings[:, :, None] != labellings[:, None, :]
    singles = unary[np.arange(len(unary)), labellings].sum(axis=1, dtype=float)
    return labellings, singles + (differ * coupling).sum(axis=(1, 2), dtype=float) / 2


def free_energy(belief, unary, coupling):
    labellings, energies = enumerate_field(unary, coupling)
    chances = belief.astype(float)[np.arange(len(unary)), labellings].prod(axis=1)
    return chances @ energies + xlogy(chances, chances).sum()


@pytest.mark.parametrize("seed", range(8))
@pytest.mark.parametrize(("strength", "error"), [(0, 1e-6), (0.3, 0.01)])
def test_beliefs_match_exact_marginals_when_coupling_is_weak(seed, strength, error):
    unary, coupling = random_field(seed, strength)
    labellings, energies = enumerate_field(unary, coupling)
    chances = np.exp(-energies - logsumexp(-energies))
    marginals = np.einsum("n,nsl->sl", chances, np.eye(unary.shape[1])[labellings])
    np.testing.assert_allclose(solve(unary, coupling).belief, marginals, atol=error)


@pytest.mark.parametrize("seed", range(8))
def test_free_energy_never_rises_nor_passes_its_exact_bound(seed):
    unary, coupling = random_field(seed, strength=4, least=-2)
    beliefs = [solve(unary, coupling, max_sweeps=sweeps).belief for sweeps in range(12)]
    energies = [free_energy(belief, unary, coupling) for belief in beliefs]
    assert (np.diff(energies) < 1e-5).all()
    assert energies[-1] > -logsumexp(-enumerate_field(unary, coupling)[1]) - 1e-5


@pytest.mark.parametrize("seed", range(8))
def test_it_stops_at_the_first_sweep_that_gains_less_than_the_tolerance(seed):
    unary, coupling = random_field(seed, strength=2)
    sweeps = solve(unary, coupling, tolerance=1e-3).sweeps
    beliefs = [solve(unary, coupling, max_sweeps=count).belief for count in range(sweeps + 1)]
    gains = -np.diff([free_energy(belief, unary, coupling) for belief in beliefs])
    assert (gains[:-1] >= 1e-3).all()
    assert gains[-1] < 1e-3


def test_huge_costs_give_zero_and_not_nan():
    belief = solve(np.array([[0, 1e4], [1e4, 0]], np.float32), np.array([[0, 1], [1, 0]], np.float32)).belief
    assert belief.tolist() == [[1, 0], [0, 1]]
