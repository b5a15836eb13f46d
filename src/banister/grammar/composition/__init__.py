"""Grammars that name a model's tokens, or hold other grammars.

A front end gives an outline: `Rules` that call rules which they do not define. Such a rule is named
by what it stands for: a `tokens.Reference`, or a whole grammar. `assembly` copies the inner
grammars in, and `late_rules` keeps their late rules. `binding` gives the references their meaning
once there is a vocabulary.
"""
