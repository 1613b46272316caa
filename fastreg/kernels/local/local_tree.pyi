from fastreg.kernels.arrays import Floats, Integers
from fastreg.kernels.local.local_points import PointTable
from fastreg.kernels.local.local_window import Window

CLUSTER_SIZE: int

def tree_order(points: Floats) -> Integers: ...

class Tree:
    order: Integers
    is_useful: bool
    def __init__(self, points: PointTable) -> None: ...

class Neighbourhood(Window):
    def __init__(self, tree: Tree, *window: object) -> None: ...
    def fit(self, start: int, stop: int) -> None: ...
