"""The llama.cpp back end: GGUF files, through llama-cpp-python's C bindings and with no torch.

`sources` finds a file, `weights` loads it, and `session` runs it on the `worker`'s thread. `causal`
shares out each pass among the calls, over the trie of `cache`; `denoiser` is for diffusion files.
Only `sources` can be imported without the extra.
"""
