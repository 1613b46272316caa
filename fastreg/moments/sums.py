"""Cross-products about a shift, in double-double, with the row counts that go with them."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from fastreg.kernels.arrays import Floats
from fastreg.kernels.sums import add_shifted


class Sums(NamedTuple):
    """Weighted products of `[1, features, targets] - shift`; `kernels.accumulator` has the layout.

    The arrays are never changed once a `Sums` is handed out.
    """

    shift: Floats
    products: Floats
    n_obs: int  # a fraction, once rows are partly forgotten
    n_dropped: int
    log_weights: float

    @property
    def weight(self) -> float:
        return self.products.item(0)

    @property
    def n_features(self) -> int:
        return int(self.products.shape[2]) - 2

    @property
    def means(self) -> Floats:
        """Of the features, then the targets."""
        means: Floats = self.shift[1:] + self.products[0, 1:, 0] / self.weight
        return means

    def spread_out(self, features: Sequence[int], n_features: int) -> "Sums":
        """Move feature j to `features[j]` of `n_features`; the other features are all zero."""
        lead, new_lead = self.n_features + 1, n_features + 1
        n_targets = len(self.shift) - lead
        leading = np.r_[0, 1 + np.asarray(features)]
        place = np.r_[leading, new_lead : new_lead + n_targets]
        shift = np.zeros(new_lead + n_targets)
        shift[place] = self.shift
        products = np.zeros((2, len(shift), new_lead + 1))
        j, i = np.tril_indices(lead)
        row, column = np.maximum(place[j], place[i]), np.minimum(place[j], place[i])
        products[:, row, column] = self.products[:, j, i]
        products[:, new_lead:, np.r_[leading, new_lead]] = self.products[:, lead:]
        return self._replace(shift=shift, products=products)


def merge_sums(parts: Sequence[Sums], *, reuse: bool = False) -> Sums:
    """The sums of all the parts' rows. With `reuse`, a part's array may hold the result."""
    if len(parts) == 1:
        return parts[0]
    shifts, products, n_obs, n_dropped, log_weights = zip(*parts, strict=True)
    # Moving the lighter parts to the heaviest one's shift cancels least.
    weights = [each.item(0) for each in products]
    heaviest = weights.index(max(weights))
    shift, total = shifts[heaviest], products[heaviest] if reuse else products[heaviest].copy()
    for index, each in enumerate(products):
        if index != heaviest:
            add_shifted(total, shift, each, shifts[index])
    return Sums(shift, total, sum(n_obs), sum(n_dropped), sum(log_weights))
