"""The engine: automata, charts, masks, holes and slots. It knows no grammar syntax and no model.

It reads one form, `rules.Rules`, over a `vocabulary.Vocabulary`, and answers through a `Matcher`
(left to right), an `Infiller` (holes in order) or a `Canvas` (slots in any order).
"""
