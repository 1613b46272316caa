"""The best few columns, by exact or greedy search."""

import math
import warnings
from collections.abc import Mapping
from typing import Any, Literal, TypeAlias

import numpy as np

from fastreg.data.categories import as_level
from fastreg.data.convergence import ConvergenceWarning
from fastreg.data.frames import ROW_LABELS, as_frame
from fastreg.data.inputs import named_targets
from fastreg.data.options import check_choice, check_count, check_flag, check_number
from fastreg.data.scan import is_streamed
from fastreg.data.schema import Schema
from fastreg.data.source import ColumnNames, Missing, Source, Unknown
from fastreg.kernels.arrays import Integers
from fastreg.kernels.subsets.criteria import best_by
from fastreg.kernels.subsets.tree import MOST_COLUMNS
from fastreg.kernels.subsets.walk import describe
from fastreg.kernels.turns import takes_turns
from fastreg.linear.fit import with_fields
from fastreg.linear.ols import WeightType
from fastreg.linear.problem import Problem
from fastreg.linear.subsets.clock import Clock
from fastreg.linear.subsets.criteria import FORMULAS, Formula
from fastreg.linear.subsets.exact import Terms
from fastreg.linear.subsets.result import HeldOut, Shortlist, Subset, SubsetResult
from fastreg.linear.subsets.search import METHODS, MOST_TABLEAU_COLUMNS, Method, Plan
from fastreg.moments.coding import References
from fastreg.selection.curve import RULES, Rule, choose, mean_and_error
from fastreg.selection.fit import DEFAULT_FOLDS
from fastreg.selection.subset_runs import Candidates, Holdout, Searched, is_wide, run_least_squares

Criterion: TypeAlias = Formula | Literal["cv", "validation"]

MOST_BEST = 256
LARGEST_DEFAULT_WIDE_SIZE = 1000


@takes_turns
def best_subset(
    X: Any,
    y: Any = None,
    sample_weight: Any = None,
    *,
    method: Method = "exhaustive",
    criterion: Criterion | None = None,
    size: int | None = None,
    max_size: int | None = None,
    n_best: int = 1,
    force: ColumnNames = None,
    exclude: ColumnNames = None,
    cv: Any = None,
    groups: Any = None,
    rule: Rule = "min",
    validation: Any = None,
    estimator: Any = None,
    scoring: Any = None,
    time_limit: float | None = 60.0,
    progress: bool | None = None,
    fit_intercept: bool = True,
    weight_type: WeightType = "precision",
    categorical: ColumnNames = None,
    reference: References = None,
    missing: Missing = "error",
    unknown: Unknown = "average",
) -> SubsetResult:
    """Find the k columns with the least weighted residual sum of squares, and choose k.

    A category is one column. The exhaustive search is a branch and bound on the triangular factor
    (Hofmann, Gatu and Kontoghiorghes, 2007). It ends when no subset can be better by one part in
    1e10, or at the time limit.

    Parameters
    ----------
    X, y, sample_weight, fit_intercept, weight_type, categorical, reference, missing, unknown
        As in `ols`. y must be one column.
    method : {"exhaustive", "forward", "backward", "stepwise"}
        Stepwise adds, drops and swaps columns until no such move helps at any size.
    criterion : {None, "aic", "bic", "ebic", "cp", "adjr2", "cv", "validation"}
        None finds the best of every size and chooses by BIC, or by the extended BIC if there are
        under three rows a column. Given a formula, the exhaustive search finds only the best by it.
    size : int
        Choose this many columns. The exhaustive search then looks at no other size.
    max_size : int
        By default all the columns, or n / log(n) if they could fit every row.
    n_best : int
        How many subsets to keep of each size; or in all, for an exhaustive search by a formula.
    force, exclude : names or positions of columns
        In every subset, and counted in its size; or in none.
    cv : number of folds, splitter, or (train, test) pairs
        Choose the size by held-out error. The search is repeated on each training set.
    groups : array of shape (n,), or the name of a column of X
        Rows that `cv` keeps together.
    rule : {"min", "1se"}
        The least held-out error, or the smallest size within one standard error of it.
    validation : (X, y), (X, y, sample_weight), a scan or a Moments
        Choose the size by the error on these rows.
    estimator, scoring
        As in scikit-learn. A greedy method then scores every move by refitting on `cv`.
    time_limit : seconds, or None
        Then warn, and return the best found so far with `optimal=False`.
    progress : bool
        Whether a long search reports to standard error; by default, if that is a terminal.
    """
    check_choice("method", method, METHODS)
    check_choice("rule", rule, RULES)
    check_choice("weight_type", weight_type, ("precision", "frequency"))
    refits = estimator is not None or scoring is not None
    name = _read_criterion(criterion, cv is not None or groups is not None, validation, refits)
    if refits and method == "exhaustive":
        raise ValueError('estimator and scoring need method="forward", "backward" or "stepwise"')
    if size is not None and (max_size is not None or (name is not None and not refits)):
        raise ValueError("size fixes the choice, so pass no max_size, criterion, cv or validation")
    if rule != "min" and name != "cv":
        raise ValueError(f"rule={rule!r} takes a standard error from folds, so it needs cv")
    seconds = None if time_limit is None else check_number("time_limit", time_limit)
    shown = None if progress is None else check_flag("progress", progress)

    folds = (DEFAULT_FOLDS if cv is None else cv) if name == "cv" else None
    exclude = _listed(exclude)
    read = _without_excluded(X, exclude, y, (sample_weight, groups))
    problem = Problem(
        read, y, sample_weight, fit_intercept, categorical, missing, unknown, groups, folds=folds
    )
    if refits and (problem.scan is not None or not isinstance(problem.data, Source)):
        raise ValueError("estimator and scoring refit on rows, so they need X and y in memory")
    schema = problem.schema
    if schema.n_targets != 1:
        raise ValueError(f"y has {schema.n_targets} columns, but a subset is chosen for one")
    levels = _read_reference(schema, reference)
    forced, columns = _read_columns(schema, _listed(force), exclude)
    candidates = Candidates(problem, columns)
    plan = Plan(
        method,
        name if name in FORMULAS else None,
        forced,
        _read_sizes(candidates, len(forced), method, size, max_size),
        check_count("n_best", n_best, 1, MOST_BEST),
        candidates.n_coefficients,
        problem.fit_intercept,
        weight_type,
    )
    if not refits:
        _check_width(candidates, plan)
    holdout = Holdout(name, cv, groups, validation, X, y, sample_weight, missing)

    with Clock(seconds, shown) as clock:
        if refits:
            from fastreg.selection.subset_refits import run_refits

            outcome = run_refits(candidates, plan, holdout, clock, estimator, scoring)
        else:
            outcome = run_least_squares(candidates, plan, holdout, clock)
    kept = {
        "whole": schema,
        "columns": candidates.columns[outcome.columns],
        "sums": outcome.sums,
        "fit_intercept": problem.fit_intercept,
        "weighted": problem.weighted,
        "weight_type": weight_type,
        "drops_missing": problem.drops_missing,
        "unknown": unknown,
        "reference": levels,
    }
    result = _conclude(outcome, with_fields(Shortlist, kept), plan, name, rule, size, clock.ran_out)
    if clock.ran_out and not result.optimal:
        warnings.warn(_describe_stop(result, seconds), ConvergenceWarning, stacklevel=2)
    return result


def _read_criterion(criterion: Any, has_folds: bool, validation: Any, refits: bool) -> str | None:
    if criterion is not None:
        check_choice("criterion", criterion, (*FORMULAS, "cv", "validation"))
    if has_folds and validation is not None:
        raise ValueError("pass cv or validation, not both")
    implied = "validation" if validation is not None else "cv" if has_folds or refits else None
    if criterion == "validation" != implied:
        raise ValueError('criterion="validation" needs validation=(X, y)')
    if implied and criterion not in (None, implied):
        raise ValueError(
            f"criterion={criterion!r} holds no rows out, so it takes no cv, groups, validation, "
            "estimator or scoring"
        )
    return criterion or implied


def _listed(columns: Any) -> list[Any]:
    if columns is None:
        return []
    return list(columns) if np.iterable(columns) and not isinstance(columns, str) else [columns]


def _read_columns(schema: Schema, force: list[Any], exclude: list[Any]) -> tuple[Terms, Integers]:
    """Where the forced columns are among the candidates, and where those are in X."""
    columns = np.arange(schema.n_inputs)
    if not (force or exclude):
        return (), columns
    forced = {schema.find(column, "force") for column in force}
    excluded = {schema.find(column, "exclude") for column in exclude}
    if both := forced & excluded:
        raise ValueError(f"column {schema.input_names[min(both)]!r} is in force and exclude")
    if len(excluded) == len(columns):
        raise ValueError("exclude leaves no column of X")
    columns = np.delete(columns, list(excluded))
    return tuple(np.searchsorted(columns, sorted(forced)).tolist()), columns


def _without_excluded(X: Any, exclude: list[Any], y: Any, other_roles: tuple[Any, ...]) -> Any:
    """The columns that y and `other_roles` name are no inputs, so positions do not count them."""
    if not exclude or is_streamed(X) or (frame := as_frame(X)) is None:
        return X
    taken = [*named_targets(y, frame), *(name for name in other_roles if isinstance(name, str))]
    names = tuple(name for name in frame.names if name not in taken and ROW_LABELS not in name)
    inputs = Schema(len(names), names if frame.is_named else None)
    return frame.blanked({names[inputs.find(column, "exclude")] for column in exclude})


def _read_reference(schema: Schema, reference: References) -> References:
    if reference is None:
        return None
    if not isinstance(reference, Mapping):
        raise TypeError(f"reference must map column names to levels, not {reference!r}")
    levels = {schema.find(column, "reference"): as_level(v) for column, v in reference.items()}
    for index, level in levels.items():
        if index not in schema.categories or level not in schema.categories[index].levels:
            name = schema.input_names[index]
            raise ValueError(f"reference: column {name!r} has no level {level!r}")
    return dict(levels.items())


def _read_sizes(
    candidates: Candidates, n_forced: int, method: Method, size: Any, max_size: Any
) -> range:
    n_columns = len(candidates.columns)
    if size is not None:
        size = check_count("size", size, n_forced, n_columns)
        return range(size if method == "exhaustive" else n_forced, size + 1)
    if max_size is not None:
        return range(n_forced, 1 + min(check_count("max_size", max_size, n_forced), n_columns))
    n, largest = candidates.count_rows(), n_columns
    if n_columns >= n - candidates.problem.fit_intercept or n_columns > MOST_TABLEAU_COLUMNS:
        largest = min(int(n / math.log(max(n, 3))), LARGEST_DEFAULT_WIDE_SIZE, n_columns)
    return range(n_forced, 1 + max(largest, n_forced))


def _check_width(candidates: Candidates, plan: Plan) -> None:
    p, n = plan.n_candidates, candidates.count_rows()
    most = MOST_COLUMNS if plan.method == "exhaustive" else MOST_TABLEAU_COLUMNS
    if plan.sizes[-1] > MOST_TABLEAU_COLUMNS:
        raise ValueError(f"max_size is limited to {MOST_TABLEAU_COLUMNS:,} columns")
    if p > most and not is_wide(candidates, plan):
        rows = "" if isinstance(candidates.data, Source) else " on rows in memory"
        raise ValueError(
            f"X has {p:,} columns, counting the levels of categories, and this search is limited "
            f'to {most:,}; method="forward"{rows} takes any number'
        )
    if plan.method == "backward" and p > n - plan.fit_intercept:
        raise ValueError(
            f'method="backward" starts from all {p:,} columns, which X\'s {n:,} sample(s) cannot '
            'determine; use "forward" or "stepwise"'
        )


def _conclude(
    outcome: Searched,
    shortlist: Shortlist,
    plan: Plan,
    name: str | None,
    rule: Rule,
    size: int | None,
    ran_out: bool,
) -> SubsetResult:
    findings, fit, criteria = outcome.findings, outcome.search.tableau.fit, outcome.search.criteria
    whole, positions = shortlist.whole, shortlist.columns.tolist()
    names = [whole.names[j] for j in positions] if whole.names else [f"x{j}" for j in positions]

    ranked = describe(Subset, findings.ranked, positions, names, fit)
    criterion, held_out = name or criteria.default, None
    if (errors := outcome.fold_errors) is not None:
        sizes: Integers = np.array(list(ranked))
        held_out = HeldOut(sizes, *mean_and_error(errors), errors)
        if size is None:
            size = int(sizes[choose(held_out.mean, held_out.stderr)[RULES.index(rule)]])
    if size is not None:
        chosen = ranked[min(ranked, key=lambda k: abs(k - size))][0]
    elif findings.winner is not None:
        chosen = describe(Subset, {0: [findings.winner]}, positions, names, fit)[0][0]
    else:
        listed = [subset for subsets in ranked.values() for subset in subsets]
        chosen = best_by(criteria, criterion, listed)
    bounds = None
    if findings.floors is not None:
        bounds = {k: subsets[0].rss for k, subsets in ranked.items()}
        bounds |= {k: min(floor, bounds[k]) for k, floor in findings.floors.items() if k in bounds}
    fields = {
        "ranked": ranked,
        "chosen": chosen,
        "method": plan.method,
        "criterion": "rss" if size is not None and held_out is None else criterion,
        "optimal": findings.gap == 0 and not (ran_out and held_out is not None),
        "gap": findings.gap,
        "rss_bounds": bounds,
        "held_out": held_out,
        "criteria": criteria,
        "shortlist": shortlist,
    }
    return with_fields(SubsetResult, fields)


def _describe_stop(result: SubsetResult, seconds: float | None) -> str:
    if result.gap:
        state = f"a better subset may have a residual sum up to {result.gap:.2%} lower"
    else:
        state = "the search is incomplete" + " in some folds" * (result.gap is not None)
    return (
        f"best_subset stopped at its time limit of {seconds:g} s, and {state}; raise time_limit, "
        "or lower max_size"
    )
