"""Tells which windows are unlike those that a model learned from."""

import math
from collections.abc import Callable

import numpy as np
from numpy.typing import NDArray

from gateway.behaviour.windows import Floats

FAMILIAR_QUANTILE = 0.95  # of the examples' own distances
RIDGE = 0.02  # of each feature's variance, so that few examples give no needle-thin spread
MIN_SURE_PROBABILITY = 0.7
MIN_EXAMPLES = 40  # of an answer; with fewer, only the classifier's own doubt counts
LIVELY_ABOVE_G = 0.1  # of VeDBA; rumination stays below it, and eating above
MIN_LIVELY_S, LIVELY_MEMORY_S = 1200, 4 * 3600  # a meal, and about a day's meals


class Familiarity:
    """Holds the centre and the spread of each answer's examples."""

    def __init__(self, examples: Floats, classifier: Callable[[Floats], Floats]) -> None:
        answers = classifier(examples).argmax(axis=1)
        variance = examples.var(axis=0)  # A feature that has none was hidden from the model.
        ridge = np.diag(np.where(variance > 0, RIDGE * variance + 1e-6, 1e6))
        self._spreads: dict[int, tuple[Floats, Floats]] = {}
        for answer in np.flatnonzero(np.bincount(answers) >= MIN_EXAMPLES).tolist():
            centred = examples[answers == answer] - (mean := examples[answers == answer].mean(0))
            covariance = centred.T @ centred / len(centred) + ridge
            whitening = np.linalg.cholesky(np.linalg.inv(covariance))
            distances = np.sort(np.square(centred @ whitening).sum(axis=1))
            limit = distances[int(FAMILIAR_QUANTILE * len(distances))] + 1e-6
            self._spreads[answer] = mean, (whitening / limit**0.5).astype(np.float32)

    def is_unfamiliar(self, feature_rows: Floats, probabilities: Floats) -> NDArray[np.bool_]:
        """Returns where the classifier is unsure, or a window is far from its answer's examples."""
        answers = probabilities.argmax(axis=1)
        unfamiliar = np.asarray(probabilities.max(axis=1) < MIN_SURE_PROBABILITY)
        for answer, (mean, whitening) in self._spreads.items():
            whitened = (feature_rows[own := answers == answer] - mean) @ whitening
            unfamiliar[own] |= np.einsum("ij,ij->i", whitened, whitened) > 1
        return unfamiliar


class UnfamiliarTime:
    """Counts how much of one cow's recent lively time was unfamiliar to the model in use.

    Stillness looks the same in any barn, so it is not counted.
    """

    def __init__(self) -> None:
        self._lively_s = self._unfamiliar_s = 0.0

    @property
    def share(self) -> float | None:
        """Returns the share, or None until she has been lively for long enough."""
        return self._unfamiliar_s / self._lively_s if self._lively_s >= MIN_LIVELY_S else None

    def add(
        self,
        seconds: NDArray[np.float64],
        vedba_g: NDArray[np.float64],
        unfamiliar: NDArray[np.float64],
    ) -> None:
        """Counts these windows, and lets older ones fade."""
        lively = seconds * (vedba_g > LIVELY_ABOVE_G)
        lively_s = float(lively.sum())
        kept = math.exp(-lively_s / LIVELY_MEMORY_S)
        self._lively_s = kept * self._lively_s + lively_s
        self._unfamiliar_s = kept * self._unfamiliar_s + float(lively @ unfamiliar)
