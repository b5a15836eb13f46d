"""Banister inside transformers' `generate`: a logits processor, and a whole decoding loop."""
