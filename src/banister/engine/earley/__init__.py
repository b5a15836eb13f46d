"""The parser: Earley's algorithm over dotted rules, with interned columns.

Since equal columns are one record, the parser is an automaton built on demand, and all that matters
about a text read so far is one number, its state.
"""
