"""`Grammar`, and one front end per notation, all compiled to the same rule form."""
