"""The checked options of a descent."""

from dataclasses import dataclass
from numbers import Integral
from typing import Any, Literal, TypeAlias

import numpy as np

from fastreg.data.lazy import cached_property
from fastreg.data.options import check_choice, check_count, check_flag, check_number, check_positive
from fastreg.iterative.losses import Loss
from fastreg.kernels.arrays import Floats
from fastreg.kernels.losses.pointwise import penalty

LossName: TypeAlias = Literal["squared", "absolute", "huber", "quantile"]
Schedule: TypeAlias = Literal["adaptive", "constant", "invscaling"]


def as_seed(random_state: Any) -> int:
    """None is the seed 0, so that a fit can be repeated. A generator is drawn from."""
    if isinstance(random_state, np.random.RandomState | np.random.Generator):
        return int.from_bytes(random_state.bytes(8), "little")
    if random_state is not None and not (
        isinstance(random_state, Integral) and 0 <= int(random_state) < 2**64
    ):
        raise ValueError(
            "random_state must be None, an integer from 0 to 2**64 - 1 or a NumPy generator, "
            f"not {random_state!r}"
        )
    return int(random_state or 0)


@dataclass(frozen=True)
class Settings:
    """What shapes each step; `fastreg.sgd` describes the fields."""

    loss: LossName
    alpha: float
    l1_ratio: float
    epsilon: float | None
    quantile: float
    fit_intercept: bool
    learning_rate: Schedule
    eta0: float | None
    power_t: float
    batch_size: int | None
    momentum: float
    average: bool | int | None
    shuffle: bool
    seed: int

    def __post_init__(self) -> None:
        check_choice("loss", self.loss, ("squared", "absolute", "huber", "quantile"))
        check_choice("learning_rate", self.learning_rate, ("adaptive", "constant", "invscaling"))
        check_number("alpha", self.alpha)
        check_number("l1_ratio", self.l1_ratio, 0, 1)
        check_number("power_t", self.power_t, 0, 1)
        check_number("quantile", self.quantile, 0, 1)
        check_flag("fit_intercept", self.fit_intercept)
        check_flag("shuffle", self.shuffle)
        if check_number("momentum", self.momentum, 0, 1) == 1:
            raise ValueError("momentum must be less than 1")
        if self.epsilon is not None and self.loss == "huber":
            check_positive("epsilon", self.epsilon)
        if self.eta0 is not None:
            check_positive("eta0", self.eta0)
        if self.batch_size is not None:
            check_count("batch_size", self.batch_size, 1)
        if self.average and not isinstance(self.average, bool | np.bool_):
            check_count("average", self.average, 1)
        _ = self.given_loss

    @cached_property
    def given_loss(self) -> Loss:
        """With a threshold of 1, if Huber's is yet to be found."""
        if self.loss == "huber":
            return Loss("huber", self.epsilon or 1.0)
        return Loss(self.loss, self.quantile if self.loss == "quantile" else 0.0)

    @cached_property
    def finds_threshold(self) -> bool:
        return self.loss == "huber" and self.epsilon is None

    @cached_property
    def l1(self) -> float:
        return self.alpha * self.l1_ratio

    @cached_property
    def l2(self) -> float:
        return self.alpha * (1 - self.l1_ratio)

    def penalty(self, coef: Floats) -> float:
        return penalty(coef, self.l1, self.l2)

    @cached_property
    def is_automatic(self) -> bool:
        """Whether the steps and the minibatches are all ours to choose."""
        return self.learning_rate == "adaptive" and self.eta0 is None and self.batch_size is None
