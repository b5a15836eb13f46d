"""JSON Schema, drafts 4 to 2020-12, and Python types, compiled to rules.

`loading` takes what the user gives, and `typed` makes a schema of a type. `document` finds the
keywords, by the tables of `drafts`, and `mistakes` points out slips. `keywords` turns them into the
`normal_form` with the help of `algebra`, and `lowering` makes rules of that. What the rules allow
beyond the schema, `late_check` refuses. `compiler` runs these steps.
"""
