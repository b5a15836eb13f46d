"""An OpenAI-compatible server, with a playground. All but `settings` needs the "serve" extra.

A request passes the `guard`, is read into one of the `bodies` and admitted by the `service`, and is
answered by `chat` or `completions`. `application` holds the routes.
"""
