"""The test error of one estimator."""

from typing import Any

from fastreg.assess.candidates import Candidates
from fastreg.assess.faults import advising_the_estimator
from fastreg.assess.losses import Loss
from fastreg.assess.results import CrossValidation
from fastreg.assess.routes import held_out_errors


@advising_the_estimator()
def cross_validate(
    estimator: Any,
    X: Any,
    y: Any = None,
    sample_weight: Any = None,
    *,
    cv: Any = None,
    groups: Any = None,
    loss: Loss = "squared",
    seed: int = 0,
    n_jobs: int | None = None,
) -> CrossValidation:
    """Fit clones of `estimator` to some rows, and measure their mean loss on the others.

    An estimator that selects its own parameters, such as `LassoCV` or `GridSearchCV`, does so
    inside each training set. That is nested cross-validation, and its error is free of the
    optimism of the estimator's own least error.

    Parameters
    ----------
    estimator : any scikit-learn regressor or pipeline
    X : array, sparse matrix, data frame, scan, or a Moments with folds
    y, sample_weight, groups : arrays, or names of columns of X
        Weights count in the fits and in the errors. No group is both trained on and tested.
    cv : int, "loo", float, splitter or (train, test) pairs
        A number of shuffled folds, 10 by default; leave-one-out; or a share to hold out once.
    loss : {"squared", "absolute"} or callable
        `loss(y, predictions)` returns one value for each row.
    seed : int
        Decides the folds or the hold-out.
    n_jobs : int
        As in scikit-learn. fastreg's linear estimators use `set_num_threads` instead.
    """
    errors, about = held_out_errors(
        Candidates(estimator), X, (y, sample_weight, groups), cv, loss, seed, n_jobs
    )
    if errors.chosen:
        about["scheme"] = f"{about['scheme']}, nested"
    return CrossValidation(
        test_error=float(errors.test[0]),
        stderr=float(errors.stderr[0]),
        train_error=float(errors.train[0]),
        fold_errors=errors.by_fold[0],
        chosen=errors.chosen,
        **about,
    )
