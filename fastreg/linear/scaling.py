"""The units that `standardize=True` penalises in: weighted standard deviations, 1 if constant."""

import numpy as np

from fastreg.data.design import Design
from fastreg.kernels.arrays import Floats
from fastreg.moments.coding import Coding
from fastreg.moments.equations import Equations
from fastreg.moments.sums import Sums


def deviations(sums: Sums, coding: Coding) -> Floats:
    """For each coefficient."""
    centred = Equations.from_sums(sums, True, coding.features)
    varies = centred.norms > centred.noise
    return np.where(varies, centred.norms / np.sqrt(sums.weight), 1)[: centred.n_features]


def design_deviations(design: Design) -> Floats:
    """For each feature."""
    norms = (design if design.centre else Design(design.source, True)).norms[: design.n_features]
    return np.where(norms > 0, norms / np.sqrt(design.weight), 1)
