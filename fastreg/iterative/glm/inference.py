"""What the curvature at a GLM's optimum says about its parameters."""

import numpy as np

from fastreg.data.decompositions import eigh
from fastreg.data.interrupts import interruptibly
from fastreg.iterative.convex.space import Space
from fastreg.kernels.arrays import Flags, Floats
from fastreg.kernels.glm.curvature import Cholesky
from fastreg.moments.equations import row_norms

# Under separation: the share of the usual curvature that counts as none, and the part of a
# coefficient's axis that must lie in those directions for it to diverge.
NO_CURVATURE, DIVERGING_PART = 1e-8, 1e-5


def loadings(space: Space, factor: Cholesky) -> Floats:
    """A root of the parameters' covariance."""
    return space.derivatives(interruptibly(space.size, factor.inverse_root))


def loadings_under_separation(space: Space, hessian: Floats, bend: float) -> tuple[Floats, Flags]:
    """The same where there is curvature; and which parameters move where there is none."""
    values, vectors = eigh(hessian)
    moves, flat = space.derivatives(vectors), values <= max(NO_CURVATURE * bend, values[0])
    diverging = row_norms(moves[:, flat]) > DIVERGING_PART * row_norms(moves)
    return moves[:, ~flat] / np.sqrt(values[~flat]), diverging


def effective_freedom(space: Space, factor: Cholesky, penalties: Floats, bend: float) -> float:
    """The trace of the penalised hat matrix, less the intercept. `bend` is the pins' stiffness."""
    root = interruptibly(space.size, factor.inverse_root)
    lost = row_norms(root) ** 2 @ penalties
    if len(space.pins):
        lost += bend * np.square(space.pins @ root).sum()
    return space.size - space.first - float(lost)
