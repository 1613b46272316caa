"""Assessment, and the plots."""

import io

import numpy as np
import pytest
import statsmodels.api as sm
from matplotlib.figure import Figure
from scipy.special import ndtri
from sklearn import linear_model, model_selection
from sklearn.compose import make_column_transformer
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder
from sklearn.tree import DecisionTreeRegressor
from survey.cases import LARGE, MEDIUM, SMALL, Shape, over, within

import fastreg as fr

FILE, FOLDS = Shape(100_003, 13), fr.Folds(5)
SQUARED = {"cv": FOLDS, "scoring": "neg_mean_squared_error"}


def their_errors(estimator, X, y, **options):
    found = model_selection.cross_validate(
        estimator, X, y, return_train_score=True, **(SQUARED | options)
    )
    return -found["test_score"].mean(), -found["train_score"].mean()


def our_errors(estimator, data, **options):
    found = fr.cross_validate(estimator, *data, **({"cv": FOLDS} | options))
    return found.test_error, found.train_error


@over(
    ("function", SMALL),
    ("scan", LARGE),
    ("function", Shape(10_007, 1, targets=31)),
    ("function", Shape(331, 301)),
    ("function", Shape(101, 5_003)),
    ("frame", Shape(10_007, 5, levels=501)),
    ("function", Shape(10_007, 301, density=0.02)),
)
def test_k_fold(survey, interface, case):
    theirs = linear_model.Ridge()
    if case.shape.levels:
        coder = make_column_transformer((OneHotEncoder(), ["group"]), remainder="passthrough")
        theirs = make_pipeline(coder, theirs)
    survey(
        "cross_validate",
        interface,
        case,
        lambda: our_errors(fr.Ridge(), case.ours(interface)),
        {"scikit-learn": lambda: their_errors(theirs, *case.theirs(interface))},
        within(1e-3),
    )


@over(("function", LARGE))
def test_hold_out_with_absolute_loss(survey, interface, case):
    split = list(model_selection.ShuffleSplit(1, test_size=0.2, random_state=0).split(case.X))
    scoring = "neg_mean_absolute_error"
    survey(
        "hold-out",
        interface,
        case,
        lambda: our_errors(fr.Ridge(), case.ours(interface), cv=split, loss="absolute"),
        {
            "scikit-learn": lambda: their_errors(
                linear_model.Ridge(), case.X, case.y, cv=split, scoring=scoring
            )
        },
        within(1e-8),
    )


@over(("function", SMALL), ("function", LARGE), ("function", Shape(331, 301)))
def test_leave_one_out(survey, interface, case):
    theirs = linear_model.RidgeCV([1.0])
    survey(
        "leave-one-out",
        interface,
        case,
        lambda: our_errors(fr.Ridge(), case.ours(interface), cv="loo")[0],
        {"scikit-learn `RidgeCV`": lambda: -theirs.fit(*case.theirs(interface)).best_score_},
        within(1e-7),
    )


@pytest.mark.parametrize("name", ["RidgeCV", "LassoCV"])
@over(("frame", MEDIUM))
def test_nested(survey, interface, case, name):
    options = {"alphas": np.geomspace(1e-3, 10, 20), "cv": FOLDS if name == "LassoCV" else None}
    theirs = getattr(linear_model, name)(**options)
    survey(
        f"nested {name}",
        interface,
        case,
        lambda: our_errors(getattr(fr, name)(**options), case.ours(interface)),
        {"scikit-learn": lambda: their_errors(theirs, *case.theirs(interface))},
        within(1e-2),
    )


@over(("function", SMALL), ("frame", MEDIUM))
def test_another_estimator(survey, interface, case):
    tree = DecisionTreeRegressor(max_depth=2, max_features=2, random_state=0)
    survey(
        "cross_validate of a tree",
        interface,
        case,
        lambda: our_errors(tree, case.ours(interface)),
        {"scikit-learn": lambda: their_errors(tree, *case.theirs(interface))},
        within(1e-10),
    )


@over(("function", SMALL), ("scan", FILE), ("function", Shape(101, 1_003)))
def test_complexity_of_the_lasso(survey, interface, case):
    """`LassoCV` gives no training errors, and is far faster than `validation_curve`."""
    alphas = np.geomspace(1, 0.01, 20)
    theirs = linear_model.LassoCV(alphas=alphas, cv=FOLDS, max_iter=10_000)
    survey(
        "complexity_curve",
        interface,
        case,
        lambda: (
            fr.complexity_curve(
                fr.Lasso(), *case.ours(interface), values=alphas, cv=FOLDS
            ).test_error
        ),
        {"scikit-learn `LassoCV`": lambda: theirs.fit(*case.theirs(interface)).mse_path_.mean(1)},
        within(1e-2),
    )


@over(("frame", MEDIUM))
def test_complexity_of_subsets(survey, interface, case):
    model, sizes = fr.SubsetRegression(method="forward"), range(1, min(case.shape.p, 9))

    def refit_each():
        options = {"param_name": "size", "param_range": sizes, **SQUARED}
        return -model_selection.validation_curve(model, *case.theirs(interface), **options)[1]

    options = {"parameter": "size", "values": sizes, "cv": FOLDS}
    survey(
        "complexity_curve of sizes",
        interface,
        case,
        lambda: fr.complexity_curve(model, *case.ours(interface), **options).test_error,
        {"scikit-learn `validation_curve`": lambda: refit_each().mean(axis=1)},
        within(1e-8),
    )


@over(("function", SMALL), ("function", LARGE), ("scan", FILE))
def test_learning_curve(survey, interface, case):
    """Each side draws its own subsets, and only the whole training sets are the same.

    Both cut every training set to one size, so those are whole only if the folds are equal.
    """
    case = case.trimmed(FOLDS.n_splits)
    sizes = [0.1, 0.3, 1.0]

    def theirs():
        model, data = linear_model.Ridge(), case.theirs(interface)
        return -model_selection.learning_curve(model, *data, train_sizes=sizes, **SQUARED)[2]

    survey(
        "learning_curve",
        interface,
        case,
        lambda: fr.learning_curve(fr.Ridge(), *case.ours(interface), sizes=sizes, cv=FOLDS),
        {"scikit-learn": theirs},
        lambda ours, theirs: within(1e-8)(ours.test_error[-1], theirs[-1].mean()),
    )


def ridge_predictions(X, y, new):
    means = X.mean(axis=0)
    centred = X - means
    coef = np.linalg.solve(centred.T @ centred + np.eye(X.shape[1]), y @ centred)
    return new @ coef + (y.mean() - means @ coef)


@over(("function", SMALL), ("frame", MEDIUM), ("function", LARGE))
def test_bias_variance(survey, interface, case):
    repeats = 100 if case.shape.n < 100_000 else 5

    def loop():
        X, y = map(np.asarray, case.theirs(interface))
        random, errors, half = np.random.default_rng(0), [], round(0.4 * len(y))
        for _ in range(repeats):
            *halves, test = np.split(random.permutation(len(y)), [half, 2 * half])
            new = X[test]
            f, g = (ridge_predictions(X[rows], y[rows], new) - y[test] for rows in halves)
            errors.append((f @ g / len(test), (f - g) @ (f - g) / (2 * len(test))))
        return np.mean(errors, axis=0).sum()

    survey(
        "bias_variance",
        interface,
        case,
        lambda: fr.bias_variance(fr.Ridge(), *case.ours(interface), repeats=repeats).test_error[0],
        {"NumPy": loop},
        within(0.2),
    )


@over(("function", SMALL), ("function", MEDIUM))
def test_bias_variance_by_simulation(survey, interface, case):
    (n, p), repeats = (case.shape.n, case.shape.p), 30

    def plane(random, n_rows):
        X = random.random((n_rows, p))
        return X, (truth := X @ np.ones(p)) + random.standard_normal(n_rows), truth

    def loop():
        random = np.random.default_rng(0)
        new, _, truth = plane(random, 2000)
        misses = [ridge_predictions(*plane(random, n)[:2], new) - truth for _ in range(repeats)]
        return np.square(np.mean(misses, axis=0)).mean(), np.var(misses, axis=0, ddof=1).mean()

    survey(
        "bias_variance by simulation",
        interface,
        case,
        lambda: fr.bias_variance(fr.Ridge(), generator=plane, n_train=n, repeats=repeats),
        {"NumPy": loop},
        lambda ours, theirs: within(0.4)(ours.variance[0], theirs[1]),
    )


@over(
    ("frame", MEDIUM),
    ("function", LARGE),
    ("function", Shape(10_007, 301, density=0.02)),
)
def test_three_way_split(survey, interface, case):
    def twice():
        split = model_selection.train_test_split
        rest, _, y_rest, y_test = split(*case.theirs(interface), test_size=0.2)
        return [*map(len, split(rest, y_rest, test_size=0.25)[2:]), len(y_test)]

    survey(
        "three-way split",
        interface,
        case,
        lambda: [len(y) for _, y in fr.train_validation_test_split(*case.ours(interface))],
        {"scikit-learn, twice": twice},
        within(0.03),
    )


def rendered(figure):
    """The extent of the data in its first panel."""
    figure.savefig(io.BytesIO(), format="raw")
    return figure.axes[0].dataLim.extents


@over(("function", SMALL), ("frame", MEDIUM), ("function", LARGE))
def test_residual_plot(survey, interface, case):
    X, y = case.ours(interface)
    ours, theirs = fr.ols(X, y), sm.OLS(y, sm.add_constant(case.X)).fit()

    def every_point():
        figure, influence = Figure((9, 7)), theirs.get_influence()
        scores, fitted = influence.resid_studentized_internal, theirs.fittedvalues
        panels = {
            "Residuals against fit": (fitted, theirs.resid),
            "Normal quantiles": (ndtri((np.arange(len(y)) + 0.5) / len(y)), np.sort(scores)),
            "Spread against fit": (fitted, np.sqrt(np.abs(scores))),
            "Influence": (influence.hat_matrix_diag, scores),
        }
        extreme = np.argpartition(-np.abs(scores), 3)[:3]
        for ax, (title, (x, up)) in zip(figure.subplots(2, 2).ravel(), panels.items(), strict=True):
            ax.plot(x, up, ".", markersize=2)
            ax.set(title=title, xlabel="fitted value", ylabel="standardised residual")
            for row in extreme:
                ax.annotate(str(row), (x[row], up[row]))
        return rendered(figure)

    survey(
        "residual plot",
        interface,
        case,
        lambda: rendered(fr.plot.residual_diagnostics(ours, X, y, figure=Figure((9, 7)))),
        {"statsmodels and matplotlib": every_point},
        within(1e-8),
    )


@over(("function", SMALL), ("function", Shape(101, 1_003)))
def test_path_plot(survey, interface, case):
    path = fr.ridge_path(case.X, case.y)

    def every_line():
        ax = Figure((7, 4.4)).subplots()
        lines = ax.semilogx(path.alphas, path.coefs)
        ax.set(xlabel="alpha", ylabel="coefficient")
        ax.legend(lines[:10], path.names[:10], loc="upper right")
        return rendered(ax.figure)[1::2]

    survey(
        "path plot",
        interface,
        case,
        lambda: rendered(fr.plot.coefficient_path(path, ax=Figure((7, 4.4)).subplots()).figure)[
            1::2
        ],
        {"matplotlib": every_line},
        within(1e-8),
    )
