"""Batch jobs: a file of rows in, a file of answers out, streamed, in order and resumable.

`run` reads the rows from `inputs` and feeds them to `local` or, on Ray, to `cluster`. `job` is what
decides the answers, and `answers` makes one. `columns` lays it out beside the user's cells,
`records` turns that into bytes, and `output` keeps the file, which every later release must still
resume. `delimited` and `parquet` know those formats.
"""
