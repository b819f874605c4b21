"""Mean field inference in a Potts field on any graph (Yurick 2006, section 3.3).

A labelling x has the energy

    E(x) = sum_i unary[i, x_i] + sum_{i < j} coupling[i, j] * (x_i != x_j)

and the probability exp(-E(x)) / Z. Mean field looks for independent beliefs q_i with the least free energy,
the expected energy less the entropy. With the others held, the best belief for site i is

    q_i(l) ~ exp(-unary[i, l] + sum_j coupling[i, j] * q_j(l))

and taking it lowers the free energy by exactly KL(old q_i || new q_i). So, with the sites updated in turn,
the free energy never rises.
"""

from dataclasses import dataclass

import numpy as np

from maskshed_stages.core.kernel import kernel
from maskshed_stages.core.records import Array


@dataclass(frozen=True)
class Rows:
    """A sparse matrix: row i has `values[starts[i]:starts[i + 1]]` in the matching `columns`."""

    starts: Array
    columns: Array
    values: Array


@dataclass(frozen=True)
class Inference:
    belief: Array
    """(S, L) float32; each row sums to 1."""
    sweeps: int


def mean_field(unary: Array, coupling: Rows, tolerance: float, max_sweeps: int) -> Inference:
    """Sweep from uniform beliefs until the free energy falls by less than `tolerance`.

    `unary` is (S, L) and finite. `coupling` is (S, S), symmetric, with nothing on its diagonal.
    """
    belief = np.full(unary.shape, 1 / unary.shape[1])
    log_belief = np.log(belief)
    unary = np.ascontiguousarray(unary, np.float32)
    sweeps, fall = 0, np.inf
    while sweeps < max_sweeps and fall >= tolerance:
        fall = _sweep(unary, coupling.starts, coupling.columns, coupling.values, belief, log_belief)
        sweeps += 1
    return Inference(belief.astype(np.float32), sweeps)


@kernel
def _sweep(
    unary: Array, starts: Array, neighbours: Array, coupling: Array, belief: Array, log_belief: Array
) -> float:
    """Update each site in place, and return how far the free energy fell."""
    sites, labels = unary.shape
    score, weight = np.empty(labels), np.empty(labels)
    fall = 0.0
    for site in range(sites):
        best = -np.inf
        for label in range(labels):
            support = 0.0
            for edge in range(starts[site], starts[site + 1]):
                support += coupling[edge] * belief[neighbours[edge], label]
            score[label] = support - unary[site, label]
            best = max(best, score[label])
        total = 0.0
        for label in range(labels):
            weight[label] = np.exp(score[label] - best)
            total += weight[label]
        log_total = best + np.log(total)
        for label in range(labels):
            log_new = score[label] - log_total
            fall += belief[site, label] * (log_belief[site, label] - log_new)
            belief[site, label] = weight[label] / total
            log_belief[site, label] = log_new
    return fall
