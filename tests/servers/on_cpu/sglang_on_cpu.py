"""Has SGLang use its own torch code where it would call a compiled kernel."""


def register():
    from sglang.srt.layers.rotary_embedding import base

    base._is_cpu = True
