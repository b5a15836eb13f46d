"""Decoding for models that fill a canvas of masks in any order.

Each step predicts every mask and commits a few. The grammar's `Canvas` refuses a token that would
leave no way to finish, and the `methods` say what happens then.
"""
