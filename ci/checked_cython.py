#!/usr/bin/env python
"""Cython, with one exception to its bounds checks: `&view[0]` may be taken of an empty view.

That is how kernels pass a view on with its length. It reads nothing, and ASan sees any later read.
"""

from Cython.Compiler.ExprNodes import AmpersandNode
from Cython.Compiler.Main import setuptools_main

generate = AmpersandNode.generate_evaluation_code


def generate_address(node, code):
    state, directives = code.globalstate, code.globalstate.directives
    if {index.constant_result for index in getattr(node.operand, "indices", ())} == {0}:
        state.directives = {**directives, "boundscheck": False}
    generate(node, code)
    state.directives = directives


AmpersandNode.generate_evaluation_code = generate_address
setuptools_main()
