"""Canvases: rows of token slots that fill in any order and always stay completable.

A canvas keeps one valid filling, its witness. A token that disagrees with the witness is taken if
the witness can be repaired around it, and refused otherwise.
"""
