"""The lexer: a lazy DFA whose states are regexes and whose transitions are their derivatives.

States are interned in an arena that calls share, so what one has built serves the next.
"""
