"""The back end for a vLLM or SGLang server that has Banister's plug-in.

`protocol` and `packed_rules` are the messages, which the plug-ins read too. A `Connection` carries
them, and `causal` makes rows of the reports that come back.
"""
