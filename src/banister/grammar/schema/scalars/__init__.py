"""JSON's constants, numbers and strings: sets of them, and the terminals that match those sets.

`sets` holds the algebra. `numerals` and `strings` say how JSON writes a value, and `traits` and
`formats` what a schema can ask of a string's content.
"""
