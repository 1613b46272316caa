"""The result of choosing a penalty."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from fastreg.kernels.arrays import Floats
from fastreg.linear.fit import LinearFit, Path
from fastreg.linear.ols_summary import summarise_fit
from fastreg.linear.summary import Summary, number, with_error
from fastreg.selection.curve import CVCurve, Rule

RULE_NAMES = {"min": "the least error (min)", "1se": "one standard error from the least (1se)"}
METHOD_NAMES = {"k-fold": "k-fold", "loo": "leave-one-out", "gcv": "GCV"}


@dataclass(frozen=True, eq=False, kw_only=True, repr=False)
class CVFit(LinearFit):
    """The linear model that cross-validation chose, fitted on all rows.

    Attributes
    ----------
    alpha : float, or one for each target
        The penalty that `rule` chose from `curve`.
    curve : CVCurve
        The held-out errors of the winning `l1_ratio` and `relax`, or of the first target.
    curves : tuple of CVCurve
        One for each `l1_ratio` and `relax`, or for each target with its own `alpha`.
    path : LassoPath or RidgePath
        The models of all rows at every alpha of `curve`.
    residuals : array of shape (n, n_alphas) or (n, n_alphas, k), or None
        The leave-one-out residuals, if asked for.
    """

    alpha: Any
    rule: Rule
    curve: CVCurve
    curves: tuple[CVCurve, ...]
    path: Path
    residuals: Floats | None = None

    @classmethod
    def along(
        cls,
        path: Path,
        indices: Sequence[int],
        rule: Rule,
        curve: CVCurve,
        curves: Sequence[CVCurve],
        residuals: Floats | None = None,
    ) -> "CVFit":
        """The model at one index of `path`, or at one for each target."""
        intercepts = path.intercepts.reshape(len(path), -1)
        chosen = np.array(indices), np.arange(intercepts.shape[1])
        return cls(
            coefs=path.coefs.reshape(*intercepts.shape, -1)[chosen],
            intercepts=intercepts[chosen],
            reader=path.reader,
            n_obs=path.n_obs,
            n_dropped=path.n_dropped,
            alpha=path.alphas[chosen[0]] if len(indices) > 1 else float(path.alphas[indices[0]]),
            rule=rule,
            curve=curve,
            curves=tuple(curves),
            path=path,
            residuals=residuals,
        )

    @property
    def relax(self) -> float:
        """The chosen share of the way to the refit without an L1 penalty."""
        return self.curve.relax

    @property
    def l1_ratio(self) -> float:
        """The chosen share of L1 in the penalty; zero for ridge."""
        return self.curve.l1_ratio

    def _facts(self, target: int) -> Iterator[tuple[str, str]]:
        curve = self.curves[target] if np.ndim(self.alpha) else self.curve
        alpha = self.alpha[target] if np.ndim(self.alpha) else self.alpha
        index = int((curve.alphas == alpha).argmax())
        # An estimator's `scoring` may have overruled the squared error.
        rule = RULE_NAMES[self.rule] if alpha == curve.alphas[curve.index(self.rule)] else "scoring"
        yield "Alpha", number(alpha)
        yield "Chosen by", rule
        if curve.l1_ratio not in (0, 1):
            yield "L1 ratio", f"{curve.l1_ratio:g}"
        if curve.relax:
            yield "Relax", f"{curve.relax:g}"
        coef = self.coefs[target]
        yield "Non-zero coefficients", f"{np.count_nonzero(coef):,} of {len(coef):,}"
        errors = curve.fold_errors
        method = METHOD_NAMES[curve.method] if errors is None else f"{errors.shape[1]:,} folds"
        yield f"Squared error ({method})", with_error(curve.mean[index], curve.stderr[index])

    def summary(self) -> Summary:
        """A table of the coefficients, with how the penalty was chosen. Print it, or display it."""
        model = {0.0: "ridge", 1.0: "lasso"}.get(self.l1_ratio, "elastic net")
        return summarise_fit(self, f"Cross-validated {model}")

    def __repr__(self) -> str:
        alpha = np.array2string(np.asarray(self.alpha), precision=4)
        return f"{super().__repr__()[:-1]}, alpha={alpha})"
