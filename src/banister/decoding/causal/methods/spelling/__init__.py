"""Keeping a value that the model spells its own way, such as `$8,629.50` for a number.

`respelling` lets the model finish the value and moves the path to a valid spelling. `scalars` finds
the value in the model's text, and `readings` and `moments` say how else it can be written.
"""
