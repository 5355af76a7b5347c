"""Defines what is particular to a kind of input other than a dense signal.

Such input is rows of numbers with a time each: sparse samples, or a tag's digests. The signal path
cuts, smooths and stores all kinds alike, and training fits and scores them alike. A new kind needs
only an `InputKind`, listed in `input_kinds.py`.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from gateway.behaviour.labels import Placement
from gateway.behaviour.windows import ContextWindows, Floats, Times


class InputSeries(NamedTuple):
    """Holds one sensor's rows in rising order, as `Stream.feed` takes them."""

    times: Times
    rows: Floats
    rate_hz: float


class WindowMeasures(NamedTuple):
    """Holds what each window shows without a model."""

    usable: NDArray[np.bool_]
    fault: NDArray[np.int64]  # the behaviour's code where it is not usable
    activity_g: Floats  # on the scale of a dense signal's VeDBA
    gravity: Floats  # (windows, 3); only its direction counts
    constant: NDArray[np.bool_]  # no value changes
    moves: NDArray[np.bool_]  # a sensor on the floor would not show this
    stepping: NDArray[np.bool_]  # a leg is surely on the move, so `gravity` shows which way is up


class WearLimits(NamedTuple):
    """Says when a motionless sensor counts as faulty, and how a leg's angle is read."""

    frozen_after_s: int
    off_after_s: int
    off_upright_after_s: int = 0  # for a leg that stands
    up_learning_rate: float = 0.03  # per window of stepping: a struggle while lying turns nothing
    upright_cosine: float = 0.5  # within 60° of upright she stands, as leg loggers have it
    awaits_first_movement: bool = True  # a neck sensor counts as not yet put on until it has moved


@dataclass(frozen=True, eq=False, kw_only=True)
class InputKind:
    """Describes a kind of input by its limits and functions.

    The functions must give a window the same answer whatever else is in the batch.
    """

    name: str
    feature_version: int  # a bundle's classifiers for another version give way to the starter's
    window_s: int
    takes: Callable[[float, int, Placement], bool]  # given the rate and the columns of a row
    max_gap_s: Callable[[float], float]  # given the rate; a longer step ends a run
    reach_s: Callable[[float], float]  # how far from its middle a window sees rows
    wear_limits: Callable[[float, Placement], WearLimits]
    measure: Callable[[ContextWindows, Placement], WindowMeasures]
    features: Callable[[ContextWindows], Floats]
    # Turns a dense signal into this kind: as usual for scoring, or varied at random for training.
    from_dense: Callable[[InputSeries, "np.random.Generator", bool], InputSeries]
    rate_tolerance: float  # a rate that differs by a greater share starts a new run
    lowest_rate_hz: float = 0.0  # below it no behaviour is told
    chewing_rate_hz: float = 0.0  # below it no rumination is told
    sees_only_size: bool = False  # with no rhythm, walking is eating and rumination an estimate
    is_linear: bool = False  # logistic regression fits its features, and is far quicker to run
    chewing_against_all: bool = False  # eating and walking also teach what is not chewing
