"""Python types and function signatures, as Pydantic reads them.

`parser` turns texts into values and knows whether that runs the user's code. `schemas` makes the
JSON Schema of a type, and `aliases` the part of it that says under which keys a field may stand.
"""
