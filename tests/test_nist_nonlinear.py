import numpy as np
import pytest
from nist_nonlinear import MODELS, problem
from reference_data import correct_digits
from scipy import optimize

import fastreg as fr


@pytest.mark.parametrize("name", MODELS)
@pytest.mark.parametrize("start", [0, 1])
@pytest.mark.parametrize("exact", [False, True])
def test_nonlinear_fit_matches_the_certified_values(name, start, exact):
    case = problem(name)
    jac = case.jacobian if exact else None
    fit = fr.nonlinear_fit(case.model, case.x, case.y, case.starts[start], jac=jac)
    assert fit.success
    assert correct_digits(fit.params, case.parameters) >= 6
    # Lanczos1's residuals are near 1e-13, so rounding its data to doubles changes their 3rd digit.
    digits = 2.5 if name == "Lanczos1" else 6
    assert correct_digits(np.r_[fit.stderr, fit.sigma], np.r_[case.errors, case.sigma]) >= digits


def test_bfgs_solves_more_runs_than_scipy_and_succeeds_only_at_stationary_points():
    ours = theirs = 0
    for case in map(problem, MODELS):
        for start in case.starts:
            found = fr.minimize(case.squares, start, jac=True, method="bfgs", max_iter=3000)
            assert not found.success or case.stationarity(found.x) < 1e-5
            ours += correct_digits(found.x, case.parameters) >= 4
            with np.errstate(all="ignore"):
                rival = optimize.minimize(case.squares, start, jac=True, method="BFGS")
            theirs += correct_digits(rival.x, case.parameters) >= 4
    assert ours > theirs
