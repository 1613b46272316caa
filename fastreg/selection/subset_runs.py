"""Runs a search on all the rows, and again on each training set to score its sizes."""

from collections.abc import Iterator
from contextlib import contextmanager
from copy import copy
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from fastreg.data.faults import refuse_no_rows, refuse_values
from fastreg.data.frames import as_frame
from fastreg.data.inputs import named_targets
from fastreg.data.lazy import cached_property
from fastreg.data.passes import READ_WORK, reading_work
from fastreg.data.scan import Scan, is_streamed
from fastreg.data.schema import Schema
from fastreg.data.source import Missing, Source
from fastreg.data.splits import listed
from fastreg.kernels.arrays import Floats, Integers
from fastreg.kernels.products import row_roots
from fastreg.linear.problem import FEW_FEATURES, Problem
from fastreg.linear.subsets.clock import Clock
from fastreg.linear.subsets.columns import count_coefficients, take_schema, take_source, take_sums
from fastreg.linear.subsets.exact import Terms
from fastreg.linear.subsets.search import MOST_TABLEAU_COLUMNS, Findings, Plan, Search
from fastreg.linear.subsets.wide import MOST_LEVEL_CELLS, WideForward, with_row_weights
from fastreg.moments.accumulate import product_work, scatter_work, summarise
from fastreg.moments.folds import fill_unseen
from fastreg.moments.moments import Moments
from fastreg.moments.sums import Sums
from fastreg.selection.fit import (
    DEFAULT_FOLDS,
    check_training,
    fold_sums,
    mean_squares,
    splits_of,
    training_sums,
)

# In nanoseconds: for each value that passes read, and for each cross-product that sweeps hold.
PASS_COST, PASS_STEP_COST, SWEEP_COST, SWEEP_STEP_COST, PRODUCT_COST = 1, 0.1, 10, 0.5, 1 / 70
# The work on a pool is like that of reading this many more columns.
POOL_WIDTH = 400
COLUMNS_A_SHORT_STEP = 4


class Candidates:
    """The data of the `columns` of X that are not excluded."""

    def __init__(self, problem: Problem, columns: Integers) -> None:
        self.whole, self.columns = problem.schema, columns
        self.schema = take_schema(problem.schema, columns)
        self.problem = problem
        if isinstance(problem.data, Source) and self.schema is not self.whole:
            self.problem = copy(problem)
            self.problem.data, self.problem.schema = take_source(problem.data, columns), self.schema
        self.data = self.problem.data
        self.n_coefficients = count_coefficients(self.schema, problem.fit_intercept)
        self.n_numeric = len(columns) - len(self.schema.categories)

    def narrowed(self, sums: Sums) -> Sums:
        """Sums made from `problem` are already narrow, unless they come from a Moments."""
        return sums if isinstance(self.data, Source) else take_sums(sums, self.whole, self.columns)

    def sums(self) -> Sums:
        return self.narrowed(self.problem.summary().sums)

    @cached_property
    def row_weights(self) -> Floats:
        """Zero for a row that is dropped."""
        source = self.problem.rows("this search")
        roots, n_obs, n_dropped, _ = row_roots(source.table)
        if not np.isfinite(roots).all():
            refuse_values(source, 0)
        if not n_obs:
            refuse_no_rows(n_dropped, source.table.weighted)
        return roots**2

    def count_rows(self) -> int:
        data = self.data
        if not isinstance(data, Source):
            return data.nonempty_sums().n_obs
        if not (data.table.weighted or data.table.drop_missing):
            return data.table.n_rows
        return int(np.count_nonzero(self.row_weights))

    def sums_of(self, columns: Integers, weights: Floats | None = None) -> Sums:
        """From the rows. A row that lacks a value of any candidate is dropped here too."""
        source = self.problem.rows("this search")
        n_dropped = 0
        if weights is None and source.table.drop_missing:
            weights, n_dropped = self.row_weights, row_roots(source.table)[2]
        narrow = take_source(source, columns)
        sums = summarise(narrow if weights is None else with_row_weights(narrow, weights)).sums
        return sums._replace(n_dropped=n_dropped)


class Holdout(NamedTuple):
    """The caller's arguments that say which rows to hold out, and how to read them."""

    criterion: str | None
    cv: Any
    groups: Any
    validation: Any
    X: Any
    y: Any
    sample_weight: Any
    missing: Missing

    def validation_arguments(self) -> tuple[Any, Any, Any]:
        """A frame holds its y and weights under the same names as the training frame."""
        given = self.validation if isinstance(self.validation, tuple | list) else [self.validation]
        if not 1 <= len(given) <= 3:
            raise ValueError("validation must be (X, y) or (X, y, sample_weight)")
        X, y, weights = (*given, None, None)[:3]
        frame = None if is_streamed(X) else as_frame(X)
        if y is None and not isinstance(X, Scan | Moments) and named_targets(self.y, frame):
            y, weights = self.y, self.sample_weight if isinstance(self.sample_weight, str) else None
        return X, y, weights

    @contextmanager
    def validation_rows(self, candidates: Candidates, columns: Integers) -> Iterator[Candidates]:
        """These of the candidates in the validation set. Errors inside are put down to that set."""
        X, y, weights = self.validation_arguments()
        whole, wanted = candidates.whole, candidates.columns[columns]
        coded: list[Any] = [j for j in wanted.tolist() if j in whole.categories]
        frame = None if is_streamed(X) else as_frame(X)
        if whole.names and (is_streamed(X) or (frame is not None and frame.is_named)):
            coded = [whole.names[j] for j in coded]
            if frame is not None:
                roles = [*named_targets(y, frame), *[weights] * isinstance(weights, str)]
                read = [*roles, *(whole.names[j] for j in wanted)]
                X = frame.blanked(set(frame.names).difference(read))
        try:
            categorical = coded if coded and not isinstance(X, Moments) else None
            problem = Problem(X, y, weights, True, categorical, self.missing, "average")
            schema = problem.schema
            if whole.names and schema.names:
                wanted = np.sort([schema.find(whole.names[j], "validation") for j in wanted])
            else:
                whole.positions_in(schema)
                problem.schema = replace(schema, names=whole.names)
            yield Candidates(problem, wanted.astype(np.int64))
        except ValueError as error:
            raise ValueError(f"validation: {str(error).removeprefix('validation: ')}") from None


class Searched(NamedTuple):
    """A search over these `columns` of the candidates, which its terms are numbered among."""

    columns: Integers
    schema: Schema
    sums: Sums
    search: Search
    findings: Findings
    fold_errors: Floats | None = None

    def errors(self, test: Sums, schema: Schema | None = None) -> Floats:
        """Each size's mean squared error on other rows, whose `schema` may have other levels."""
        coefs, origins = self.search.planes([each[0] for each in self.findings.ranked.values()])
        if not self.schema.categories and (schema is None or schema == self.schema):
            return mean_squares(test, coefs[:, None], None, origins)[:, 0]
        means = self.sums.means
        both = self.schema
        if schema is not None and schema != both:
            both = both.union(schema)
            test = test.spread_out(schema.features_in(both), both.starts[-1])
            places = np.array([*self.schema.features_in(both), -1])
            spread = np.zeros((len(coefs) + 3, both.starts[-1] + 1))
            spread[:3, places], spread[3:, places[:-1]] = [means, *origins], coefs
            means, origins, coefs = spread[0], spread[1:3], spread[3:, :-1]
        return mean_squares(test, fill_unseen(coefs, both, means)[:, None], None, origins)[:, 0]


def _may_read_rows(candidates: Candidates, plan: Plan) -> bool:
    is_forward = plan.method == "forward" and isinstance(candidates.data, Source)
    return is_forward and candidates.n_numeric > FEW_FEATURES


def _is_short(candidates: Candidates, plan: Plan) -> bool:
    """Whether the search may take either route, and so must keep no more than the rows' would."""
    is_short = candidates.n_numeric > COLUMNS_A_SHORT_STEP * plan.sizes[-1]
    return is_short and plan.formula != "cp" and _may_read_rows(candidates, plan)


def is_wide(candidates: Candidates, plan: Plan, n_searches: int = 1) -> bool:
    """Whether to go forward on the rows, without the cross-products of all the columns."""
    if not _may_read_rows(candidates, plan):
        return False
    table, n_numeric = candidates.problem.rows("this search").table, candidates.n_numeric
    p, n_steps = plan.n_candidates, plan.sizes[-1]
    if n_numeric >= table.n_rows or p > MOST_TABLEAU_COLUMNS:
        return True
    # The search on rows holds levels as dense columns, so it suits only a few.
    has_many_levels = 8 * (p - n_numeric) > min(p, MOST_LEVEL_CELLS / table.n_rows)
    if has_many_levels or not _is_short(candidates, plan):
        return False
    n_values = table.n_rows * (POOL_WIDTH + reading_work(table) / READ_WORK)
    by_passes = n_values * (PASS_COST + PASS_STEP_COST * n_steps * min(plan.n_best, 4))
    by_sweeps = p * p * (SWEEP_COST + SWEEP_STEP_COST * n_steps)
    summing = table.n_rows * min(product_work(table), scatter_work(table)) * PRODUCT_COST
    return n_searches * (by_passes - by_sweeps) < summing


def fit_subsets(
    candidates: Candidates,
    plan: Plan,
    subsets: list[Terms],
    weights: Floats | None = None,
    known: Sums | None = None,
) -> tuple[Searched, list[Terms]]:
    """Sum only the columns that these subsets use, and restate the subsets over those.

    `known` are the sums of all the candidates, which spare a pass over the rows.
    """
    used = sorted(set[int]().union(*subsets)) or [0]
    columns, place = np.array(used), {term: at for at, term in enumerate(used)}.__getitem__
    schema = take_schema(candidates.schema, columns)
    if known is None:
        sums = candidates.sums_of(columns, weights)
    else:
        sums = take_sums(known, candidates.schema, columns)
    searched = Searched(columns, schema, sums, Search(schema, sums, plan), Findings({}))
    return searched, [tuple(map(place, terms)) for terms in subsets]


def _search_rows(
    candidates: Candidates, plan: Plan, clock: Clock, weights: Floats | None = None
) -> Searched:
    source = candidates.problem.rows("this search")
    source = source if weights is None else with_row_weights(source, weights)
    searched, subsets = fit_subsets(candidates, plan, WideForward(source, plan).run(clock), weights)
    return searched._replace(findings=Findings(searched.search.rank(subsets)))


def _search_sums(
    candidates: Candidates, plan: Plan, clock: Clock, sums: Sums, chooses: bool = False
) -> Searched:
    search = Search(candidates.schema, sums, plan)
    findings = search.run_and_choose(clock) if chooses else search.run(clock)
    return Searched(np.arange(len(candidates.columns)), candidates.schema, sums, search, findings)


def run_least_squares(
    candidates: Candidates, plan: Plan, holdout: Holdout, clock: Clock
) -> Searched:
    n_searches = 1 + DEFAULT_FOLDS * (holdout.criterion == "cv")
    wide, errors = is_wide(candidates, plan, n_searches), None
    if holdout.criterion == "cv":
        run_folds = _folds_of_rows if wide else _folds_of_sums
        searched, by_fold = run_folds(candidates, plan, holdout, clock)
        errors = np.column_stack(by_fold)
    elif wide:
        searched = _search_rows(candidates, plan, clock)
    else:
        searched = _search_sums(candidates, plan, clock, candidates.sums(), not holdout.criterion)
    if not wide and _is_short(candidates, plan):
        found = [terms for each in searched.findings.ranked.values() for terms in each]
        searched, found = fit_subsets(candidates, plan, found, known=searched.sums)
        searched = searched._replace(findings=Findings(searched.search.rank(found)))
    if holdout.criterion == "validation":
        with holdout.validation_rows(candidates, searched.columns) as rows:
            errors = searched.errors(rows.sums(), rows.schema)[:, None]
    return searched if errors is None else searched._replace(fold_errors=errors)


def _stages(n_splits: int, clock: Clock) -> Iterator[int]:
    for index in range(n_splits):
        with clock.share(n_splits - index, f"fold {index + 1} of {n_splits}, "):
            yield index


def _folds_of_sums(
    candidates: Candidates, plan: Plan, holdout: Holdout, clock: Clock
) -> tuple[Searched, list[Floats]]:
    folds = fold_sums(candidates.problem, holdout.cv, holdout.X, holdout.y, holdout.groups)
    with clock.share(folds.n_splits + 1):
        searched = _search_sums(candidates, plan, clock, candidates.narrowed(folds.total))
    errors, plan = [], plan._replace(n_best=1)
    for index in _stages(folds.n_splits, clock):
        train = candidates.narrowed(training_sums(folds, index))
        test = candidates.narrowed(folds.test(index))
        errors.append(_search_sums(candidates, plan, clock, train).errors(test))
    return searched, errors


def _folds_of_rows(
    candidates: Candidates, plan: Plan, holdout: Holdout, clock: Clock
) -> tuple[Searched, list[Floats]]:
    weights = candidates.row_weights
    splits = splits_of(candidates.problem, holdout.cv, holdout.X, holdout.y, holdout.groups)
    pairs = listed(splits, len(weights))
    searched = _search_rows(candidates, plan, clock)
    errors, plan = [], plan._replace(n_best=1)
    for index in _stages(len(pairs), clock):
        train, test = (weights * np.bincount(rows, minlength=len(weights)) for rows in pairs[index])
        check_training(int(np.count_nonzero(train)), index)
        inside = _search_rows(candidates, plan, clock, train)
        errors.append(inside.errors(candidates.sums_of(inside.columns, test)))
    return searched, errors
