"""NIST's Statistical Reference Datasets for linear regression."""

from functools import reduce

import numpy as np
import pytest
from reference_data import correct_digits, nist_linear

import fastreg as fr

pytestmark = pytest.mark.kernels

# Correct digits in the worst coefficient from LAPACK's Householder QR.
HOUSEHOLDER = {
    "Filip": 8.1,
    "Longley": 10.9,
    "NoInt1": 14.7,
    "NoInt2": 15,
    "Norris": 12.5,
    "Pontius": 13.9,
    "Wampler1": 9.2,
    "Wampler2": 13.7,
    "Wampler3": 9.2,
    "Wampler4": 7.8,
    "Wampler5": 5.9,
}
each_set = pytest.mark.parametrize("name", HOUSEHOLDER)


def parameter_digits(fit, data):
    found = np.r_[fit.intercept, fit.coef][not data.fit_intercept :]
    return correct_digits(found, data.parameters)


def batches(data):
    return [(data.X[i : i + 7], data.y[i : i + 7]) for i in range(0, len(data.y), 7)]


@each_set
def test_default_settings(name):
    data = nist_linear(name)
    fit = fr.ols(data.X, data.y, fit_intercept=data.fit_intercept)
    digits = 7 if name == "Filip" else 12
    assert fit.rank == data.X.shape[1]
    assert parameter_digits(fit, data) >= digits
    assert correct_digits(fit.r2, data.r2) >= digits


@each_set
def test_standard_errors(name):
    data = nist_linear(name)
    fit = fr.ols(data.X, data.y, fit_intercept=data.fit_intercept)
    errors = np.r_[fit.intercept_stderr, fit.stderr][not data.fit_intercept :]
    digits = 7 if name == "Filip" else 12 if data.sigma else 8
    assert correct_digits(errors, data.errors) >= digits
    assert correct_digits(fit.sigma, data.sigma) >= digits


@each_set
def test_batches_of_seven(name):
    data, moments = nist_linear(name), fr.Moments()
    for X, y in batches(data):
        moments.update(X, y)
    fit = fr.ols(moments, fit_intercept=data.fit_intercept)
    assert parameter_digits(fit, data) >= HOUSEHOLDER[name] - 1


@each_set
def test_pieces_merged_backwards(name):
    data = nist_linear(name)
    pieces = [fr.Moments.from_data(X, y) for X, y in batches(data)]
    fit = fr.ols(reduce(fr.Moments.merge, pieces[::-1]), fit_intercept=data.fit_intercept)
    assert parameter_digits(fit, data) >= HOUSEHOLDER[name] - 1


@each_set
def test_repeated_rows_take_the_large_pass_and_lose_nothing(name):
    data = nist_linear(name)
    copies = 150_000 // len(data.y)
    X, y = np.tile(data.X, (copies, 1)), np.tile(data.y, copies)
    fit = fr.ols(X, y, fit_intercept=data.fit_intercept)
    assert parameter_digits(fit, data) >= (7 if name == "Filip" else 11)


@each_set
@pytest.mark.parametrize("solver", ["qr", "svd"])
def test_orthogonal_solvers(name, solver):
    data = nist_linear(name)
    fit = fr.ols(data.X, data.y, fit_intercept=data.fit_intercept, solver=solver)
    assert parameter_digits(fit, data) >= min(HOUSEHOLDER[name], 13) - 1.5
