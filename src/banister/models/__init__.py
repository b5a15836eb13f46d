"""Back ends on transformers. Only this package uses torch."""
