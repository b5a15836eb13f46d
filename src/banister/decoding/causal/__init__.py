"""Left-to-right decoding on a tree of prefixes.

A `Plan` says what is to be written, a `Cursor` what may come next, and the `Tree` keeps what the
model and the constraint have said about each prefix. The `methods` walk that tree.
"""
