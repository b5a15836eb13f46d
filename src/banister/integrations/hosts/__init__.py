"""What the plug-ins for vLLM and SGLang share. Nothing here imports either.

A server's own structured outputs are compiled by `constraints` and masked by a `Follower`. For
`banister.load(URL)`, `routes` hands runs to the engine, where a `Guide` writes each.
"""
