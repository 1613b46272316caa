"""Subset selection by enumeration and by explicit refits, and problems to try it on."""

from itertools import combinations
from math import comb

import numpy as np
from oracles import centred

KINDS = ["independent", "correlated", "chain", "duplicate", "constant", "aliased", "wide", "tight"]


def subset_problem(kind, p, seed, n=50):
    rng = np.random.default_rng(seed)
    n = p - 3 if kind == "wide" else n
    X = rng.standard_normal((n, p))
    if kind == "correlated":
        X = X * 0.3 + rng.standard_normal((n, 2)) @ rng.standard_normal((2, p))
    elif kind == "chain":
        X = X.cumsum(axis=1)
    elif kind == "duplicate":
        X[:, p - 1], X[:, 2] = X[:, 0], 7 - 3 * X[:, 4]
    elif kind == "constant":
        X[:, 1], X[:, p - 2] = 0.1, 0
    elif kind == "aliased":
        X[:, 3] = X[:, 0] - 2 * X[:, p - 1] + X[:, 1]
    coef = rng.standard_normal(p) * (rng.random(p) < 0.6)
    return X, 2 + X @ coef + rng.standard_normal(n) * (1e-6 if kind == "tight" else 1.5)


class Enumeration:
    """Fits any subset by SVD. `spans` lists the columns of X that make up each term."""

    def __init__(self, X, y, weights=None, fit_intercept=True, spans=None):
        A, b = centred(X, y, weights, fit_intercept)[:2]
        norms = np.linalg.norm(A, axis=0)
        A = A / np.where(norms > 1e-12, norms, np.inf)
        small = np.linalg.qr(np.column_stack([A, b]), mode="r")
        self.A, self.b = small[:, :-1], small[:, -1]
        self.n, self.first = len(y) if weights is None else np.count_nonzero(weights), fit_intercept
        self.spans = [[j] for j in range(X.shape[1])] if spans is None else spans
        self.total = b @ b

    def _fit_alike(self, columns):
        left, values, _ = np.linalg.svd(self.A.T[columns].swapaxes(1, 2), full_matrices=False)
        left = left * (values > 1e-11)[:, None]
        residuals = self.b - np.einsum("sik,sk->si", left, self.b @ left)
        return np.square(residuals).sum(axis=1), (values > 1e-11).sum(axis=1)

    def fit(self, subset):
        """The residual sum and the rank."""
        columns = [j for term in subset for j in self.spans[term]]
        return tuple(v[0] for v in self._fit_alike([columns])) if columns else (self.total, 0)

    def of_size(self, size, force=(), exclude=()):
        """(rss, rank, subset) of every subset, best first."""
        terms = [j for j in range(len(self.spans)) if j not in exclude]
        subsets = [s for s in combinations(terms, size) if set(force) <= set(s)]
        if size and len(self.spans) == self.A.shape[1]:
            return sorted(zip(*self._fit_alike(subsets), subsets, strict=True))
        return sorted((*self.fit(subset), subset) for subset in subsets)

    def criterion(self, name, rss, rank):
        """Lower is better, and constants are left out."""
        n, left = self.n, self.n - self.first - rank
        if name == "cp":
            full_rss, full_rank = self.fit(range(len(self.spans)))
            return rss / full_rss * (n - self.first - full_rank) + 2 * rank
        if name == "adjr2":
            return np.log(rss / left)
        if name == "ebic":
            width, count = sum(map(len, self.spans)), rank + self.first
            choices = np.log(comb(width, min(rank, width // 2)))
            penalty = count * np.log(n) * n / max(n - count - 2, 0.5) + min(2, width / n) * choices
            return n * np.log(rss) + penalty
        return n * np.log(rss) + {"aic": 2, "bic": np.log(n)}[name] * rank

    def by_criterion(self, name, max_size=None, **constraints):
        """(value, subset) of every subset, best first."""
        first = len(constraints.get("force", ()))
        last = max_size or len(self.spans) - len(constraints.get("exclude", ()))
        return sorted(
            (self.criterion(name, rss, rank), subset)
            for size in range(first, last + 1)
            for rss, rank, subset in self.of_size(size, **constraints)
        )

    def forward(self, max_size, start=()):
        path = [tuple(start)]
        while len(path[-1]) < max_size:
            larger = [(*path[-1], j) for j in range(len(self.spans)) if j not in path[-1]]
            path.append(tuple(sorted(min(larger, key=lambda subset: self.fit(subset)[0]))))
        return {len(subset): subset for subset in path}

    def backward(self):
        path = [tuple(range(len(self.spans)))]
        while path[-1]:
            smaller = combinations(path[-1], len(path[-1]) - 1)
            path.append(min(smaller, key=lambda subset: self.fit(subset)[0]))
        return {len(subset): subset for subset in path}


def with_categories(seed, n=90, nested=False):
    """Codes in columns 1, 4 and 7; y; the indicator matrix; and each column's span in it."""
    rng = np.random.default_rng(seed)
    X = rng.standard_normal((n, 10)) + 0.7 * rng.standard_normal((n, 1))
    X[:, 1], X[:, 4], X[:, 7] = (rng.permutation(np.arange(n) % k) for k in (3, 6, 2))
    if nested:
        X[:, 1] = X[:, 4] // 2
    blocks = [
        X[:, [j]] == np.unique(X[:, j]) if j in (1, 4, 7) else X[:, [j]] for j in range(X.shape[1])
    ]
    edges = np.cumsum([0] + [block.shape[1] for block in blocks])
    dummies = np.hstack(blocks).astype(float)
    y = dummies @ (0.4 * rng.standard_normal(edges[-1])) + rng.standard_normal(n)
    return X, y, dummies, [list(range(*edges[j : j + 2])) for j in range(X.shape[1])]
