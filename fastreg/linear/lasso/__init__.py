"""The lasso and the elastic net."""

from fastreg.linear.lasso.constrained import constrained_lasso
from fastreg.linear.lasso.fitting import alpha_grid, default_eps, lasso, lasso_path, uses_gram
from fastreg.linear.lasso.gram import Gram, GramTracer
from fastreg.linear.lasso.penalty import Penalty, check_penalty, warn_if_short
from fastreg.linear.lasso.results import LassoFit, LassoPath, lasso_fit, path_of
from fastreg.linear.lasso.tracer import Stretch, Tracer, joined
from fastreg.linear.lasso.wide import Wide

__all__ = [
    "Gram",
    "GramTracer",
    "LassoFit",
    "LassoPath",
    "Penalty",
    "Stretch",
    "Tracer",
    "Wide",
    "alpha_grid",
    "check_penalty",
    "constrained_lasso",
    "default_eps",
    "joined",
    "lasso",
    "lasso_fit",
    "lasso_path",
    "path_of",
    "uses_gram",
    "warn_if_short",
]
