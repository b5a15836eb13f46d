"""Coverage-guided fuzzing of the parsers that read what users bring. `make fuzz` runs it.

Each module in `TARGETS` has `run(data)`, which raises on any fault, with `SEEDS` to start from and
`WORDS` for the mutator. A named error is no fault.
"""

TARGETS = ("patterns", "gbnf", "lark_grammars", "schemas", "bodies")
