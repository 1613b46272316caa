"""One of everything that can be saved, and what a user would read from it.

`python tests/saved_models.py` adds the files that the current format version lacks to
tests/saved/. Files already there come from releases, and must never be rewritten.
"""

import json
from pathlib import Path

import numpy as np
import pandas as pd

import fastreg as fr

FOLDER = Path(__file__).with_name("saved")

_rows = np.arange(60)
X = np.c_[np.sin(_rows), _rows * 0.618 % 1]
Y = 4 + X @ [1.0, -2.0] + 0.3 * np.cos(_rows * 7.0) + _rows % 3 / 2
FRAME = pd.DataFrame({"a": X[:, 0], "größe": X[:, 1], "g": ["x", None, "=y"] * 20})


def waves(rows):
    return np.c_[np.sin(rows), np.cos(rows)]


def growth(rows, theta):
    return theta[0] * np.exp(theta[1] * rows[:, 0])


# The rows that each is fitted to, and how.
MODELS = {
    "moments": (FRAME, lambda X: fr.Moments.from_data(X, Y, folds=3)),
    "ols_small": (X, lambda X: fr.ols(X, Y)),
    "ols_robust": (FRAME, lambda X: fr.ols(X, np.c_[Y, -Y], 1 + _rows % 4, cov_type="HC3")),
    "ridge_path": (FRAME, lambda X: fr.ridge_path(X, Y, 4)),
    "lasso_path": (FRAME, lambda X: fr.lasso_path(X, Y, 4)),
    "best_subset": (FRAME, lambda X: fr.best_subset(X, Y, cv=3)),
    "nonlinear_fit": (X, lambda X: fr.nonlinear_fit(growth, X, Y, [1.0, 0.0])),
    "partial_fit": (FRAME, lambda X: fr.Ridge().partial_fit(X, Y, forgetting=0.99)),
    "own_basis": (X, lambda X: fr.BasisRegression(waves).fit(X, Y)),
    "nested": (X, lambda X: fr.PolynomialRegression(2, fr.LassoCV(cv=3)).fit(X, Y)),
    "degree_by_cv": (X, lambda X: fr.PolynomialRegression("cv").fit(X, Y)),
}
ESTIMATORS = {
    "BasisRegression": (X, lambda: {"basis": fr.basis.Radial(5)}),
    "ElasticNet": (FRAME, lambda: {"alpha": 0.01}),
    "ElasticNetCV": (FRAME, lambda: {"alphas": 5, "l1_ratio": [0.5, 1]}),
    "GLM": (FRAME, lambda: {"family": "gamma"}),
    "HuberRegressor": (FRAME, dict),
    "KernelRegression": (X, dict),
    "Lasso": (X, lambda: {"alpha": 0.01}),
    "LassoCV": (FRAME, lambda: {"alphas": 5}),
    "LinearRegression": (FRAME, lambda: {"reference": {"g": "x"}}),
    "LocalRegression": (X, lambda: {"robust": True}),
    "NeuralRegressor": (FRAME, lambda: {"hidden": 2}),
    "PolynomialRegression": (FRAME, dict),
    "ProjectionPursuit": (X, dict),
    "QuantileRegressor": (FRAME, dict),
    "Ridge": (X, dict),
    "RidgeCV": (FRAME, lambda: {"alphas": 5}),
    "SGDRegressor": (FRAME, dict),
    "SplineRegression": (FRAME, dict),
    "SubsetRegression": (FRAME, dict),
}
for _name, (_data, _options) in ESTIMATORS.items():
    MODELS[_name] = (_data, lambda X, n=_name, o=_options: getattr(fr, n)(**o()).fit(X, Y))
CODE = {"own_basis": {"basis": waves}, "nonlinear_fit": {"model": growth}}


def fitted(name):
    rows, fit = MODELS[name]
    return fit(rows)


def readings(name, model):
    """Numbers that between them use all that the model holds."""
    rows = MODELS[name][0]
    if isinstance(model, fr.Moments):
        return np.r_[fr.ols(model).stderr, fr.ridge_cv(model).coef, model.n_obs]
    model = getattr(model, "best", model)
    values = [model.predict(rows[:9])]
    result = getattr(model, "result_", model)
    if hasattr(result, "summary"):
        values.append(result.summary().to_frame().select_dtypes("number"))
    return np.concatenate([np.ravel(value) for value in values])


if __name__ == "__main__":
    from fastreg.storage.archive import FORMAT_VERSION

    folder = FOLDER / f"version_{FORMAT_VERSION}"
    folder.mkdir(parents=True, exist_ok=True)
    record = folder / "readings.json"
    known = json.loads(record.read_text()) if record.exists() else {}
    for name in sorted(MODELS.keys() - known.keys()):
        model = fitted(name)
        model.save(folder / f"{name}.fastreg")
        known[name] = readings(name, model).tolist()
    lines = [f"{json.dumps(name)}: {json.dumps(values)}" for name, values in known.items()]
    record.write_text("{\n" + ",\n".join(lines) + "\n}\n")
