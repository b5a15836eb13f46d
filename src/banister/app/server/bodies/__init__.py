"""The requests that the server takes, as Pydantic models."""
