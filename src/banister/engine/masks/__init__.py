"""Token masks: which tokens of a vocabulary a parser state can read next.

What a lexer state does to the token trie is worked out once and kept by content, so a mask is the
union of a few known sets. The kernels that sum a row of logits under a mask are here too.
"""
