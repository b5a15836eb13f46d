"""The values of a JSON answer: where they lie, and which are only guesses."""
