"""The command line, the server with its playground, and batch jobs.

These turn options, requests and rows into calls of a `Model`, and decode nothing themselves.
`sources` is how all three name a constraint. No other part of Banister imports this folder.
"""
