"""Speculation: a pass also computes rows that a walk will probably need next.

`clues` finds tokens that may come next, and `predictor` learns what each clue is worth. `drafts`
grows a tree of such guesses, of which a pass keeps those that save time. A guess only fills the row
cache, so right or wrong, it changes no draw.
"""
