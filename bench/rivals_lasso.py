"""Each adapter fits a fixed grid with no early exit, and returns (n_alphas, p) coefficients.

Dense data are centred beforehand, so that the rivals without an intercept solve the same problem.
"""

import os
import subprocess
import warnings
from contextlib import contextmanager
from importlib.util import find_spec
from pathlib import Path

import numpy as np
from scipy import sparse
from sklearn import linear_model

import fastreg as fr

# adelie needs NumPy 1. This names the interpreter of an environment that has both.
ADELIE_PYTHON = os.environ.get("FASTREG_ADELIE_PYTHON")


def sparse_centring(X):
    return (
        {"X_offset": X.mean(axis=0), "X_scale": np.ones(X.shape[1])} if sparse.issparse(X) else {}
    )


def sklearn_path(X, y, alphas, tol, l1_ratio=1):
    options = {"l1_ratio": l1_ratio, "tol": tol, "max_iter": 10**6} | sparse_centring(X)
    return linear_model.enet_path(X, y, alphas=alphas, **options)[1].T


def celer_path(X, y, alphas, tol, l1_ratio=1):
    import celer

    options = {"l1_ratio": l1_ratio, "tol": tol, "max_iter": 200} | sparse_centring(X)
    X = sparse.csc_matrix(X) if sparse.issparse(X) else X
    return celer.celer_path(X, y, "lasso", alphas=alphas, **options)[1].T


def glmstar_path(X, y, alphas, tol, l1_ratio=1):
    from glmnet import GaussNet
    from glmnet.paths.fastnet import FastNetControl

    control = FastNetControl(thresh=tol, fdev=0, devmax=1, maxit=10**8)
    # glmnet divides its ridge penalty by the spread of y.
    scale = l1_ratio + (1 - l1_ratio) * y.std()
    penalty = {"lambda_values": alphas * scale, "alpha": l1_ratio / scale}
    with warnings.catch_warnings(action="ignore"):
        return GaussNet(standardize=False, control=control, **penalty).fit(X, y).coefs_


@contextmanager
def adelie_path(X, y, alphas, folder):
    """Yields a function of the tolerance. Starting up and loading the data are not part of it."""
    if sparse.issparse(X):
        sparse.save_npz(folder / "X.npz", X, compressed=False)
    else:
        np.save(folder / "X.npy", np.asfortranarray(X))
    np.save(folder / "y.npy", y)
    np.save(folder / "alphas.npy", alphas)
    script = Path(__file__).with_name("adelie_worker.py")
    command = [ADELIE_PYTHON, script, folder, str(fr.get_num_threads())]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as run:

        def fit(tol):
            print(tol, file=run.stdin, flush=True)
            assert run.stdout.readline(), "adelie failed"
            return sparse.load_npz(folder / "coefs.npz")

        assert run.stdout.readline(), "adelie did not start"
        yield fit


IN_PROCESS = {"scikit-learn": sklearn_path}
if find_spec("celer"):
    IN_PROCESS["celer"] = celer_path
if find_spec("glmnet"):
    IN_PROCESS["glmstar"] = glmstar_path
