"""K-fold errors of ridge, of shape (k, n_alphas, n_folds), with one decomposition for each fold."""

from collections.abc import Callable
from typing import TypeAlias

import numpy as np

from fastreg.data.passes import multiply
from fastreg.data.schema import Schema
from fastreg.data.source import Source
from fastreg.data.splits import Split
from fastreg.kernels.arrays import Floats, Integers
from fastreg.kernels.packer import sample_shift
from fastreg.moments.coding import Coding
from fastreg.moments.folds import FoldSums, fill_unseen
from fastreg.selection.fit import check_training, each_fold, mean_squares, training_sums
from fastreg.selection.ridge_models import TallRidge, WideRidge

FoldErrors: TypeAlias = Callable[[Floats], Floats]


def tall_folds(
    folds: FoldSums, schema: Schema, coding: Coding, centre: bool, standardize: bool
) -> tuple[TallRidge, FoldErrors]:
    """Also the model of all rows, which is made on the same threads."""

    def fit(index: int) -> TallRidge:
        sums = folds.total if index == folds.n_splits else training_sums(folds, index)
        return TallRidge(sums, coding, centre, standardize)

    p = folds.total.n_features
    *models, whole = each_fold(folds.n_splits + 1, fit, p)

    def errors(alphas: Floats) -> Floats:
        def score(index: int) -> Floats:
            model = models[index]
            coefs = fill_unseen(model.coefs(alphas), schema, model.rows.means)
            return mean_squares(folds.test(index), coefs, origins=model.origins).T

        return np.stack(each_fold(len(models), score, p), axis=2)

    return whole, errors


def wide_folds(whole: WideRidge, splits: list[Split], standardize: bool) -> FoldErrors:
    source, weights = whole.rows.source, whole.rows.roots**2
    if not standardize and not source.schema.categories and len(whole.values):
        source = _in_row_space(whole)
    table, schema = source.table, source.schema

    def fit(index: int) -> WideRidge:
        used = weights * np.bincount(splits[index].train, minlength=len(weights))
        check_training(int(np.count_nonzero(used)), index)
        training = Source(schema, table.n_rows, source.features, source.targets, used)
        return WideRidge(training, whole.centre, standardize)

    models = each_fold(len(splits), fit, table.n_rows)

    def errors(alphas: Floats) -> Floats:
        def score(index: int) -> Floats:
            model, test = models[index], splits[index].test
            test = test[weights[test] > 0]
            if not len(test):
                return np.full((table.n_targets, len(alphas)), np.nan)
            coefs = fill_unseen(model.coefs(alphas), schema, model.rows.means)
            found = _residuals(model, source, coefs, test)
            return np.einsum("atn,atn,n->ta", found, found, weights[test] / weights[test].sum())

        return np.stack(each_fold(len(models), score, table.n_rows), axis=2)

    return errors


def _residuals(model: WideRidge, source: Source, coefs: Floats, rows: Integers) -> Floats:
    table, (n_alphas, k, p) = source.table, coefs.shape
    full = np.zeros((n_alphas, k, 1 + p + k))
    full[:, :, 1 : 1 + p], full[:, :, 1 + p :] = -coefs, np.eye(k)
    # Only dense columns are shifted by the kernel, and this shift is zero for the others.
    shift = sample_shift(table, False, rows)
    full[:, :, 0] = np.einsum("atj,j->at", full, shift - model.rows.origins)
    values = multiply(table, full.reshape(n_alphas * k, -1), shift, rows=rows)[0]
    return values.reshape(n_alphas, k, -1)


def _in_row_space(whole: WideRidge) -> Source:
    """The rows in a basis of their own span: at most n columns, and the same ridge predictions."""
    design, source = whole.rows, whole.rows.source
    used, rank = whole.dual.used, len(whole.values)
    reduced = np.zeros((design.n_rows, rank))
    reduced[used] = whole.directions * np.sqrt(whole.values) / design.roots[used, None]
    schema = Schema(rank, n_targets=source.schema.n_targets)
    return Source(schema, design.n_rows, [reduced], source.targets)
