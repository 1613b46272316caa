from fastreg.kernels.arrays import Floats, Integers

def intervals(values: Floats) -> tuple[Floats, Floats]: ...

class Substitution:
    def __init__(
        self,
        pattern: Integers,
        degree: int,
        centres: Floats,
        radii: Floats | None,
        inverse: bool = False,
    ) -> None: ...
    def coordinates(self) -> tuple[Integers, Integers, Floats]: ...
    def apply(self, values: Floats, transposed: bool = False, absolute: bool = False) -> Floats: ...
