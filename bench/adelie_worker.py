"""Runs in adelie's own environment: fits the problem in a folder once for each line of input."""

import os
import sys
from pathlib import Path

import adelie
import numpy as np
from scipy import sparse

folder, n_threads = Path(sys.argv[1]), int(sys.argv[2])
y, alphas = np.load(folder / "y.npy"), np.load(folder / "alphas.npy")
X = np.load(folder / "X.npy") if (folder / "X.npy").exists() else None
stored = sparse.csc_matrix(sparse.load_npz(folder / "X.npz")) if X is None else None
os.write(1, b"\n")
for line in sys.stdin:
    state = adelie.grpnet(
        adelie.matrix.sparse(stored, n_threads=n_threads) if X is None else X,
        adelie.glm.gaussian(y),
        lmda_path=alphas,
        tol=float(line),
        max_iters=10**8,
        early_exit=False,
        n_threads=n_threads,
        progress_bar=False,
    )
    sparse.save_npz(folder / "coefs.npz", state.betas, compressed=False)
    os.write(1, b"\n")
