"""`Grammar`, and one front end for each notation. All compile to the engine's `Rules`.

A new notation is a function from its text to `Rules`, in a module here, and a `from_` method in
`grammar`. It may use `pattern` for regexes, `folding` to make its terminals long, `grammar_text`
for syntax errors and `limits` to bound its work. It builds only the engine's `rules` and `regex`.
"""
