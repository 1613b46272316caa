"""Prints the table of correct digits on NIST's nonlinear problems, for docs/nonlinear.md.

Run it as `PYTHONPATH=tests python -P bench/nist_table.py`.
"""

import numpy as np
from nist_nonlinear import MODELS, problem
from reference_data import correct_digits
from scipy import optimize

import fastreg as fr


def digits(found, expected):
    return max(0, np.floor(10 * np.nan_to_num(correct_digits(found, expected))) / 10)


def row(case, start):
    fit = fr.nonlinear_fit(case.model, case.x, case.y, start)
    cells = [f"{digits(fit.params, case.parameters):.1f}", f"{digits(fit.stderr, case.errors):.1f}"]
    for minimize in (fr.minimize, optimize.minimize):
        found = minimize(case.squares, start, jac=True, method="BFGS")
        is_false = found.success and case.stationarity(found.x) > 1e-5
        mark = "!" if is_false else "" if found.success else "?"
        cells.append(f"{digits(found.x, case.parameters):.1f}{mark}")
    return cells


if __name__ == "__main__":
    np.seterr(all="ignore")
    print("| Set | `nonlinear_fit` | its errors | BFGS | SciPy's BFGS |\n|---|---|---|---|---|")
    solved = np.zeros(4, int)
    for name in MODELS:
        both = [row(problem(name), start) for start in problem(name).starts]
        solved += (np.strings.strip(both, "!?").astype(float) >= 4).sum(axis=0)
        print(f"| {name} |", " | ".join(map(" / ".join, zip(*both, strict=True))), "|")
    print("| Runs with 4 digits |", " | ".join(map(str, solved)), "|")
