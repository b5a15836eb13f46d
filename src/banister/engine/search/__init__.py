"""The chart search: one best-first Earley chart over bytes, holes and token slots.

It intersects the grammar with the automaton of a text's fillings. A "yes" is a derivation, from
which a filling is read; a "no" comes only from empty queues.
"""
