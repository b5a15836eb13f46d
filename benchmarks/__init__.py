"""Commands that measure Banister. Run each from a checkout: `python -m benchmarks.FOLDER.NAME`.

`speed` times it, `conformance` compares it with specifications and real parsers, `answers` scores
real models on tasks, and `papers` repeats published experiments. Tests may import from here, and
nothing here imports from the tests.
"""
