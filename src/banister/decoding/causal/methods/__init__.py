"""Sampling methods: ways to walk the tree of prefixes until a valid text is finished.

A method is a subclass of `mask.Walk` that says which edge to take and when to go back. It reaches
the model and the constraint only through the tree and its parts. `decoder.METHODS` names it.
"""
