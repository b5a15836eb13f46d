"""Repeats that no grammar can rule out: an undeclared key, or an item under `uniqueItems`.

Found at the end token only, a repeat would doom all that is written after it. So `watch` follows
the text beside the grammar, `places` tells it what the schema asks where, and `suspects` which
tokens are worth trying.
"""
