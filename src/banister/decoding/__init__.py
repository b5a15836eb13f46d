"""Decoding under a constraint. Speaks to models through small protocols and never uses torch."""
