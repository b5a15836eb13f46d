"""Filling gaps with the chart search: holes of any length, counted slots, and a text's ending.

A long text is searched through a short stand-in, and late rules are met by local search.
"""
