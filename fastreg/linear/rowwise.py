"""Second passes: each row's residual or mean, and its position in the orthonormal basis of X."""

from collections.abc import Callable
from typing import TYPE_CHECKING, Any, NamedTuple, TypeVar

import numpy as np

from fastreg.data.faults import check_values
from fastreg.data.passes import map_rows, reading_work
from fastreg.data.source import Source
from fastreg.kernels.arrays import Floats
from fastreg.kernels.linear.positions import lay_out
from fastreg.kernels.linear.second_pass import RowPass

if TYPE_CHECKING:
    from fastreg.linear.ols_result import OLSResult

Pass = TypeVar("Pass", bound=RowPass)


class RowMap(NamedTuple):
    """`coef @ (row - shift)` is a row's position, of `size` values, and then its extras."""

    shift: Floats
    coef: Floats
    size: int

    @classmethod
    def of(cls, fit: "OLSResult", is_sparse: bool, predicts: bool = False) -> "RowMap":
        """The extras are residuals; or with `predicts`, fitted means and then the aliases."""
        geometry, coding = fit.required_geometry(), fit.reader.coding
        whitener, centres = geometry.whitener, geometry.centres
        p = len(whitener)
        # The kernel shifts neither indicators nor sparse columns: their means go in the constant.
        unshifted = coding.is_level if coding.shares else np.ones(p) if is_sparse else None
        aliases = geometry.aliases if predicts else None
        shift, coef = lay_out(
            whitener, centres, geometry.weight, fit.has_intercept, fit.coefs, aliases, unshifted
        )
        if coding.shares:
            shift, coef = (
                np.concatenate([v[..., :1], coding.expand(v[..., 1 : 1 + p]), v[..., 1 + p :]], -1)
                for v in (shift, coef)
            )
            coef = np.ascontiguousarray(coef)
        return cls(shift, coef, fit.has_intercept + whitener.shape[1])

    def run(self, kind: Callable[..., Pass], source: Source, *arguments: Any) -> list[Pass]:
        """Walk the rows with one pass of this kind a thread, and return those."""
        table = source.table
        passes = map_rows(
            table.n_rows,
            reading_work(table, len(self.coef)) + 100,
            lambda: kind(table, *self, *arguments),
            RowPass.add,
            fewest_rows=256,
            repeatable=True,
        )
        for each in passes:
            if not each.finite:
                check_values(source, fitting=False)
                break
        return passes
