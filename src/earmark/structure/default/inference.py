"""Run the ensemble on chroma, and average the posteriors of its members."""

import numpy as np

from earmark.array_types import Array, FloatArray
from earmark.structure.default.input_features import GraphFeatures
from earmark.structure.default.loudness_prior import compute_loudness_potentials
from earmark.structure.default.network import CHORUS, Network
from earmark.structure.default.semi_markov import Marginals, Potentials, compute_marginals
from earmark.structure.default.weights import Ensemble

# The log potential of a section start after a silence, which all but forces one.
_GAP_POTENTIAL = 15.0


def predict_marginals(
    features: GraphFeatures, levels: FloatArray, follows_gap: Array, ensemble: Ensemble
) -> Marginals:
    """Compute the mean marginals. `levels`, in dB, and `follows_gap` are per output frame."""
    weights = ensemble.weights
    batch = (array[None, None] for array in (features.nodes, features.edges, features.targets))
    outputs = Network(weights)(GraphFeatures(*batch))
    first, last, interior = (values[:, 0] for values in outputs[:3])
    for values, prior in zip(
        (first, last, interior), compute_loudness_potentials(levels), strict=True
    ):
        values[..., CHORUS] += prior
    first[:, follows_gap] += _GAP_POTENTIAL
    lengths, transitions = weights["lengths"], weights["transitions"]
    members = [
        compute_marginals(Potentials(*arrays), CHORUS)
        for arrays in zip(first, last, interior, lengths, transitions, strict=True)
    ]
    return Marginals(*(np.asarray(sum(each) / len(members)) for each in zip(*members, strict=True)))
