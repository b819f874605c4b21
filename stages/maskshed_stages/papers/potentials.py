"""The energy functions (thesis section 4.4)."""

from dataclasses import replace

import numpy as np

from maskshed_stages.core.kernel import kernel
from maskshed_stages.core.records import Array
from maskshed_stages.papers.mean_field import Inference, Rows, mean_field
from maskshed_stages.papers.settings import CrfSettings
from maskshed_stages.papers.tally import multiply, row_of_entries


def minimise_energy(
    appearance_cost: Array,
    motion_cost: Array,
    carried: Array,
    label_cost: Array,
    coupling: Rows,
    settings: CrfSettings,
) -> Inference:
    """The filter's update, equation 3.28. The first three arrays are (S, L), and `label_cost` is (L,).

    `carried` is the last belief, averaged over each site's temporal neighbours, so one less it is the
    expected value of equation 4.2.
    """
    unary = (
        settings.appearance_weight * appearance_cost
        + settings.motion_weight * motion_cost
        + settings.temporal_weight * (1 - carried)
        + label_cost
    )
    return mean_field(unary, coupling, settings.tolerance, settings.max_sweeps)


def pairwise_coupling(neighbours: Rows, motion_distance: Array, settings: CrfSettings) -> Rows:
    """What each edge pays when its labels differ.

    Equation 4.3 charges different labels, and 4.8 charges equal labels for moving differently. Up to a
    constant, the second is a discount on the first.
    """
    cost = settings.spatial_weight - settings.pairwise_motion_weight * motion_distance
    return replace(neighbours, values=(neighbours.values * cost).astype(np.float32))


def model_distance(histograms: Rows, models: Array) -> Array:
    """Equation 4.5: the (S, L) Bhattacharyya distances to (L, bins) counts. An empty model is 1 from all."""
    shares = models / np.maximum(models.sum(axis=1, keepdims=True), 1)
    return _distance(multiply(_root_shares(histograms), np.sqrt(shares).T))


def neighbour_distance(histograms: Rows, bins: int, neighbours: Rows) -> Array:
    """The Bhattacharyya distance along each edge."""
    roots = _root_shares(histograms)
    return _distance(
        _edge_products(roots.starts, roots.columns, roots.values, bins, neighbours.starts, neighbours.columns)
    )


def _distance(coefficient: Array) -> Array:
    return np.sqrt(np.maximum(1 - coefficient, 0))


def _root_shares(histograms: Rows) -> Rows:
    totals = np.add.reduceat(histograms.values, histograms.starts[:-1])
    return replace(histograms, values=np.sqrt(histograms.values / totals[row_of_entries(histograms)]))


@kernel
def _edge_products(
    starts: Array, columns: Array, values: Array, bins: int, edge_starts: Array, neighbours: Array
) -> Array:
    products = np.zeros(len(neighbours))
    own = np.zeros(bins)
    for site in range(len(starts) - 1):
        for entry in range(starts[site], starts[site + 1]):
            own[columns[entry]] = values[entry]
        for edge in range(edge_starts[site], edge_starts[site + 1]):
            for entry in range(starts[neighbours[edge]], starts[neighbours[edge] + 1]):
                products[edge] += own[columns[entry]] * values[entry]
        for entry in range(starts[site], starts[site + 1]):
            own[columns[entry]] = 0
    return products
