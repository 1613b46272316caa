"""Hands the expanded rows to a linear solver, in the form that suits it."""

from dataclasses import replace
from typing import Any, Literal

from fastreg.basis.custom import Custom, learn_custom
from fastreg.basis.expansion import (
    MOST_TERMS,
    STORED_BYTES,
    Basis,
    ExpandedRows,
    Expansion,
    check_storage,
)
from fastreg.basis.polynomial import HIGHEST_DEGREE, Polynomial, Powers, count_terms
from fastreg.basis.rows import Rows, as_column, numeric_inputs, peek
from fastreg.data.faults import check_values, refuse_no_rows
from fastreg.data.options import check_choice, check_count
from fastreg.data.scan import training_rows
from fastreg.data.source import ColumnNames, Missing, Source, Unknown
from fastreg.data.splits import Folds
from fastreg.kernels.turns import takes_turns
from fastreg.linear.fit import Reader
from fastreg.linear.ols import ols
from fastreg.linear.problem import FEW_FEATURES, Problem
from fastreg.moments.coding import Coding
from fastreg.moments.folds import summarise_splits
from fastreg.moments.moments import Moments
from fastreg.selection.curve import RULES, Rule
from fastreg.selection.fit import DEFAULT_FOLDS, splits_of
from fastreg.selection.polynomial.degenerate import cured
from fastreg.selection.polynomial.degrees import DegreeCurve, Nested, score_degrees
from fastreg.selection.polynomial.monomials import summarise_monomials
from fastreg.selection.polynomial.result import BasisFit
from fastreg.selection.polynomial.small import small_fit_of, small_polynomial

# Rows that would be read as a scan are expanded whole, if they make no more than one batch.
MOST_CELLS_STORED = 1 << 21
# The default degrees to try: up to this one, while there are few terms.
HIGHEST_TRIED = 10
MOST_TERMS_TRIED = 300


class Solver:
    """Least squares. The estimators derive other solvers from it."""

    is_least_squares = True
    takes_sums = True  # a `Moments`, and so a scan
    needs_rows = False  # in memory
    rereads = False  # goes over the rows in its own way
    needs_matrix = False
    picks_columns = False  # which it cannot do with terms that are computed as they are read
    cross_validates = False

    @property
    def wants_only_sums(self) -> bool:
        return self.takes_sums and not (self.needs_rows or self.cross_validates or self.rereads)

    def __call__(self, rows: Rows | Moments) -> Any:
        return ols(rows)


def _expanded(expansion: Expansion, rows: Rows, solver: Solver) -> Rows:
    if not isinstance(rows, Source):
        if solver.needs_matrix:
            raise ValueError("an estimator from another library needs the rows in memory")
        return ExpandedRows(rows, expansion)
    n_rows, n_terms = rows.table.n_rows, len(expansion.names)
    by_blocks = isinstance(expansion, Custom) or solver.picks_columns
    if not (by_blocks or solver.needs_matrix) and (size := expansion.sparse_bytes(rows)):
        is_whole = size <= STORED_BYTES or solver.needs_rows
        return expansion.expand(rows) if is_whole else ExpandedRows(rows, expansion)
    if (
        solver.needs_matrix
        or n_rows <= n_terms + rows.table.n_features  # solvers of wide problems read by column
        or (by_blocks and (n_rows * n_terms <= MOST_CELLS_STORED or solver.needs_rows))
    ):
        check_storage(n_rows, n_terms)
        return expansion.stored(rows)
    return ExpandedRows(rows, expansion) if by_blocks else expansion.expand(rows)


def _result(
    expansion: Expansion,
    model: Any,
    rows: Rows,
    solver: Solver,
    unknown: Unknown,
    curve: DegreeCurve | None = None,
) -> BasisFit:
    if model.n_dropped and isinstance(rows, Source):
        check_values(rows)  # an infinity may have turned into NaN
    if isinstance(expansion, Powers) and solver.is_least_squares:
        expansion, model = cured(expansion, model, rows)
    if coded := sorted(expansion.schema.categories):
        levels = getattr(model.reader, "whole", model.reader.coding.schema).categories
        categories = {index: levels[at] for at, index in enumerate(coded)}
        expansion = replace(expansion, schema=replace(expansion.schema, categories=categories))
    reader = Reader(Coding(expansion.schema), rows.drops_missing, unknown)
    return BasisFit(expansion=expansion, model=model, reader=reader, degrees=curve)


def _suited(powers: Powers, first: Source, rows: Rows, solver: Solver) -> Powers:
    """A penalty acts on the plain powers; so does the least norm of a very wide fit."""
    is_wide = isinstance(rows, Source) and len(powers.names) > min(
        max(rows.shape[0], FEW_FEATURES), MOST_TERMS
    )
    return powers.orthogonal(first, rows) if solver.is_least_squares and not is_wide else powers


def fit_basis(basis: Any, rows: Rows, solver: Solver, unknown: Unknown) -> BasisFit:
    check_choice("unknown", unknown, ("average", "error"))
    first, rows = peek(rows)
    expansion: Expansion
    if isinstance(basis, Polynomial) and check_count("degree", basis.degree, 0, HIGHEST_DEGREE) < 1:
        # The terms of degree 1 show which rows are complete.
        powers = replace(basis, degree=1).learn(first, rows)
        sums = Moments.from_data(_expanded(powers, rows, Solver()))
        nested = Nested(sums.schema, sums.weighted, sums.drops_missing)
        return _result(powers.up_to(0), ols(nested.moments([sums.sums], ())), rows, solver, unknown)
    if isinstance(basis, Polynomial):
        expansion = _suited(basis.learn(first, rows), first, rows, solver)
    elif isinstance(basis, Basis):
        expansion = basis.learn(first, rows)
    else:
        expansion = learn_custom(basis, first, rows)
    summary = None
    if isinstance(rows, Source) and solver.wants_only_sums:
        if solver.is_least_squares and (small := small_fit_of(expansion, rows, unknown)):
            return small
        summary = summarise_monomials(expansion, rows) if isinstance(expansion, Powers) else None
    model = solver(summary or _expanded(expansion, rows, solver))
    return _result(expansion, model, rows, solver, unknown)


def _highest_degree(n_inputs: int, interaction_only: Any, given: Any) -> int:
    if given is not None:
        highest = check_count("max_degree", given, 1, HIGHEST_DEGREE)
    else:
        sizes = (count_terms(n_inputs, d, interaction_only) for d in range(1, 1 + HIGHEST_TRIED))
        highest = max(2, sum(size <= MOST_TERMS_TRIED for size in sizes))
    return min(highest, max(n_inputs, 1)) if interaction_only else highest


def fit_polynomial(
    solver: Solver,
    X: Any,
    y: Any,
    degree: Any,
    sample_weight: Any,
    *,
    interaction_only: bool,
    max_degree: int | None,
    cv: Any,
    groups: Any,
    rule: Rule,
    categorical: ColumnNames,
    missing: Missing,
    unknown: Unknown,
) -> BasisFit:
    if (
        solver.is_least_squares
        and interaction_only is False
        and sample_weight is categorical is None
        and (missing, unknown) == ("error", "average")
        and (small := small_polynomial(X, y, degree)) is not None
    ):
        return small
    rows = training_rows(as_column(X), y, sample_weight, categorical, missing, exclude=groups)
    if not isinstance(degree, str):
        return fit_basis(Polynomial(degree, interaction_only), rows, solver, unknown)
    if degree != "cv":
        raise ValueError(f'degree must be a whole number or "cv", not {degree!r}')
    if not solver.takes_sums:
        raise ValueError(
            'degree="cv" works from sums, which this estimator cannot fit; search with GridSearchCV'
        )
    check_choice("rule", rule, RULES)
    is_scan = not isinstance(rows, Source)
    first, rows = peek(rows)
    n_inputs = len(numeric_inputs(first.schema))
    highest = _highest_degree(n_inputs, interaction_only, max_degree)
    powers = Polynomial(highest, interaction_only).learn(first, rows)
    powers = powers.orthogonal(first, rows) if solver.is_least_squares else powers
    if is_scan:
        dealt = DEFAULT_FOLDS if cv is None else cv
        scan = ExpandedRows(rows, powers)
        problem = Problem(scan, None, None, True, None, missing, unknown, groups, folds=dealt)
        assert isinstance(problem.data, Moments)
        folds, are_parts = problem.data.fold_sums(), True
    else:
        problem = Problem(powers.expand(first), None, None, True, None, missing, unknown)
        splits = splits_of(problem, cv, X, y, groups)
        folds = summarise_splits(problem.rows("cv"), splits)
        are_parts = isinstance(splits, Folds) or (groups is not None and not hasattr(cv, "split"))
    nested = Nested(problem.schema, problem.weighted, problem.drops_missing)
    if not folds.total.n_obs:
        refuse_no_rows(folds.total.n_dropped, problem.weighted)
    sizes = [count_terms(n_inputs, d, interaction_only) for d in range(1 + highest)]
    fit = None if solver.is_least_squares else solver
    curve = score_degrees(nested, folds, sizes, fit, are_parts, solver.cross_validates)
    chosen, in_parts = curve.degree(rule), are_parts and solver.cross_validates
    parts = list(map(folds.test, range(folds.n_splits))) if in_parts else [folds.total]
    model = (solver if chosen else ols)(nested.moments(parts, range(sizes[chosen])))
    return _result(powers.up_to(chosen), model, rows, solver, unknown, curve)


@takes_turns
def polynomial(
    x: Any,
    y: Any = None,
    degree: int | Literal["cv"] = 2,
    sample_weight: Any = None,
    *,
    interaction_only: bool = False,
    max_degree: int | None = None,
    cv: Any = None,
    groups: Any = None,
    rule: Rule = "min",
    categorical: ColumnNames = None,
    missing: Missing = "error",
    unknown: Unknown = "average",
) -> BasisFit:
    """The least-squares polynomial, with inference for its ordinary coefficients.

    It is solved in Chebyshev's polynomials, which are computed a block of rows at a time. Powers
    that repeat lower ones, such as the square of a 0/1 column, are left out.

    Parameters
    ----------
    x : array of shape (n,) or (n, p), sparse matrix, data frame or scan
        Numeric columns are multiplied together. Categories are added beside them.
    y, sample_weight, categorical, missing, unknown
        As for `ols`.
    degree : int or "cv"
        With "cv", one pass scores the degrees from 0 to `max_degree`, and `rule` chooses.
    interaction_only : bool
        Let no column occur twice in a product.
    max_degree : int
        By default 10, or the highest with at most 300 terms, but at least 2.
    cv, groups, rule
        As for `ridge_cv`, but with 10 folds by default.
    """
    return fit_polynomial(
        Solver(),
        x,
        y,
        degree,
        sample_weight,
        interaction_only=interaction_only,
        max_degree=max_degree,
        cv=cv,
        groups=groups,
        rule=rule,
        categorical=categorical,
        missing=missing,
        unknown=unknown,
    )
