"""Decoding for models that fill a canvas of masks in any order.

A `Denoiser` predicts every mask, and each step of the `loop` commits a few of its draws to a
`Draft`. The grammar's `Canvas` refuses a token that would leave no way to finish, and the `methods`
say what happens then. A `Run` is one draw, and a `Problem` is what the draws of a call share.
"""
