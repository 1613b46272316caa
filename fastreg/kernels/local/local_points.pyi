from typing import Self

from fastreg.kernels.arrays import Floats, Integers

WIDEST: float

class PointTable:
    n: int
    n_rows: int
    n_dims: int
    level: float
    order: Integers
    y: Floats
    row_masses: Floats
    place: Integers
    row_weights: Floats
    masses: Floats
    weights: Floats
    coordinates: Floats
    def __init__(
        self, x: Floats, y: Floats, masses: Floats | None, units: Floats, order: Integers
    ) -> None: ...
    def reweighted(self, factors: Floats) -> Self: ...
    def scaled(self, x: Floats) -> Floats: ...
    def unsorted(self, values: Floats, by_point: bool = False) -> Floats: ...
    def mass_of(self, span: float) -> float: ...
