"""An OpenAI-compatible server, with a playground. All but `settings` needs the "serve" extra.

A request is admitted by the `service`, read into one of the `bodies`, and answered by `routes`,
`editors` or `playground`. `application` says which path goes where.
"""
