from enum import IntEnum
from typing import Any

from fastreg.kernels.arrays import Floats, Integers
from fastreg.kernels.losses.pointwise import _Loss
from fastreg.kernels.sgd.blocks import Blocks
from fastreg.kernels.sgd.metric import Metric

REACH: int
MEDIAN: int
AVERAGED: int
N_NUMBERS: int
N_VECTORS: int
ERROR_CLIP: float
THRESHOLD_MEDIANS: float

class Vector(IntEnum):
    COEF = 0
    SLOPE = 1
    MEAN_COEF = 2
    MEAN_SLOPE = 3
    VELOCITY = 4
    GRADIENT = 5

def gain_for(loss: _Loss, reach: float) -> float: ...

class Descent:
    total_loss: float
    weight: float
    n_surprises: int
    def __init__(
        self,
        plan: tuple[Any, ...],
        metric: Metric | None,
        state: Floats,
        records: Floats,
        n_lanes: int = 1,
    ) -> None: ...
    def errors(self, blocks: Blocks, rows: Integers) -> Floats: ...
    def run(
        self, blocks: Blocks, run: int, bits: int, seed: int, start: int, stop: int, pace: float
    ) -> tuple[int, int]: ...
    def finish(self) -> None: ...
    def answer(self) -> Floats: ...
    def sparse_coefficients(self) -> Floats: ...
