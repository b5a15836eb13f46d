"""An assistant's turn: reasoning, text and tool calls, in the format that the model was trained on.

A turn is written in pieces. Each is an ordinary task for either decoder, so that an answer and a
call's arguments are decoded under their own schemas. The markup between them is data, in `formats`.
"""
