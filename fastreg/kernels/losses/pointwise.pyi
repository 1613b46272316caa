from typing import Protocol

from fastreg.kernels.arrays import Floats

class _Loss(Protocol):
    @property
    def name(self) -> str: ...
    @property
    def parameter(self) -> float: ...

LOSS_NAMES: tuple[str, ...]

def total_loss(
    loss: _Loss,
    predictions: Floats,
    targets: Floats,
    weights: Floats | None = None,
    terms: Floats | None = None,
) -> float: ...
def loss_of_size(loss: _Loss, size: float) -> float: ...
def penalty(coef: Floats, l1: float, l2: float) -> float: ...
def elementary(function: str, values: Floats) -> Floats: ...
