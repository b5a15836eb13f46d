"""An OpenAI-compatible server, with a playground. All but `settings` needs the "serve" extra."""
