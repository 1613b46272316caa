#!/usr/bin/env python
"""Cython, with one exception to its bounds checks: in an address, a literal 0 is always in bounds.

`&view[0]` and `&view[row, 0]` are how kernels pass on values with their count, which may be zero.
They read nothing, and ASan sees any later read.
"""

from Cython.Compiler.ExprNodes import AmpersandNode, MemoryViewIndexNode
from Cython.Compiler.Main import setuptools_main

generate = AmpersandNode.generate_evaluation_code


def generate_address(node, code):
    element = node.operand
    if isinstance(element, MemoryViewIndexNode):
        describe = element.buffer_entry

        def describe_as_not_empty():
            view = describe()
            axes = zip(element.indices, view.get_buf_shapevars(), strict=True)
            lengths = ["1" if index.constant_result == 0 else length for index, length in axes]
            view.get_buf_shapevars = lambda: lengths
            return view

        element.buffer_entry = describe_as_not_empty
    generate(node, code)


AmpersandNode.generate_evaluation_code = generate_address
setuptools_main()
