"""What kernels run on: the Numba decorators, and a flat heap with lists and hash-consing.

A kernel is a plain function over integers and one pointer to the heap. Nothing here knows what a
grammar is.
"""
