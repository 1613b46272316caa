"""A user's program, for mypy to check against the installed package. It is never run."""

from typing import assert_type

import numpy as np
from numpy.typing import NDArray

import fastreg as fr
from fastreg.kernels.dispatch import VARIANT

X, y = np.eye(3), np.ones(3)

fit = fr.ols(X, y)
assert_type(fit, fr.OLSResult)
assert_type(fit.coef, NDArray[np.float64])
assert_type(fit.predict(X), NDArray[np.float64])
assert_type(fit.rank, int | None)
assert_type(fr.lasso_path(X, y), fr.LassoPath)
assert_type(fr.scan("rows.csv", target="y"), fr.Scan)
assert_type(fr.LinearRegression().fit(X, y).result_, fr.OLSResult)
assert_type(fr.basis.Polynomial(2), fr.basis.Polynomial)
assert_type(VARIANT, str)

# Under --strict, each of these comments is itself an error unless mypy finds that mistake.
fr.ols(X, y, solver="guess")  # type: ignore[arg-type]
fr.Ridge(alhpa=1.0)  # type: ignore[call-arg]
fr.OLS(X, y)  # type: ignore[attr-defined]
