"""Constraints that arrive as text from anyone, and the processes that compile them."""
