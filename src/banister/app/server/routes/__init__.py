"""The routes of OpenAI's API, and /v1/rank."""
