"""Least squares and ridge."""

from sklearn import linear_model
from survey.cases import LARGE, MEDIUM, SMALL, Shape, over, within

import fastreg as fr


@over(
    ("estimator", SMALL),
    ("frame", MEDIUM),
    ("scan", LARGE),
    ("estimator", Shape(10_007, 1, targets=31)),
    ("estimator", Shape(10_007, 301, density=0.02)),
)
def test_ridge(survey, interface, case):
    survey(
        "ridge",
        interface,
        case,
        lambda: fr.Ridge().fit(*case.ours(interface)).coef_,
        {"scikit-learn": lambda: linear_model.Ridge().fit(*case.theirs(interface)).coef_},
        within(1e-3),
    )
