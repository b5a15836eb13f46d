"""Batch jobs: JSON Lines in, JSON Lines out, in order and resumable.

`run` feeds the rows to `local` or, on Ray, to `cluster`. `rows` answers one row, and `output` keeps
the file, whose format every later release must still resume.
"""
