"""The trained parameters of the default method. `training/chorus.py` writes their file."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cache
from pathlib import Path

import numpy as np

from earmark.array_types import Array, FloatArray, IntArray

MODEL_PATH = Path(__file__).with_name("model.npz")


@dataclass(frozen=True, slots=True)
class Ensemble:
    """The cross-validation networks of all folds, whose posteriors are averaged."""

    #: By name. The first axis of each array is the member.
    weights: Mapping[str, Array]
    #: (members,): the Billboard fold that each member was not trained on.
    held_out_folds: IntArray
    #: Logistic regression coefficients, from `compute_confidence_features` to the confidence.
    calibration: FloatArray

    def select_fold(self, fold: int) -> Ensemble:
        """Return the members that were not trained on `fold`."""
        mask = self.held_out_folds == fold
        weights = {name: values[mask] for name, values in self.weights.items()}
        return replace(self, weights=weights, held_out_folds=self.held_out_folds[mask])

    def save(self, path: Path) -> None:
        """Write an `.npz` file, with the weights in half precision."""
        arrays = {name: values.astype(np.float16) for name, values in self.weights.items()}
        np.savez(
            path,
            allow_pickle=False,
            held_out_folds=self.held_out_folds,
            calibration=self.calibration,
            **arrays,
        )


@cache
def load_ensemble(path: Path = MODEL_PATH) -> Ensemble:
    """Read a file that `Ensemble.save` wrote."""
    with np.load(path) as file:
        arrays = dict(file)
    held_out_folds, calibration = arrays.pop("held_out_folds"), arrays.pop("calibration")
    weights = {name: values.astype(np.float32) for name, values in arrays.items()}
    return Ensemble(weights, held_out_folds, calibration)
