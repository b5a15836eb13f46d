"""Automata, charts, masks, holes and slots. Knows no grammar syntax and no model."""
