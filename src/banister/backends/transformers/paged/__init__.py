"""The tree back end as a GPU wants it: few launches and transfers, however many calls share a pass.

All calls keep their keys and values in one `pool`, so a layer's `attention` is one call. Passes
have few shapes and replay as `graphs`. Their `rows` stay on the device.
"""
