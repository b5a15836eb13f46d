"""A playground request as the Python, curl and command line that give the same answer."""

import json
from shlex import quote
from typing import Any

from banister.app.server.playground.body import PlaygroundBody
from banister.app.server.service.calls import Service
from banister.compiling.sources import Source

_HOLE = "<|hole|>"
_OPTIONS = {"method", "temperature", "max_tokens", "seed"}
# For each of the page's notations: the constructor of a Grammar, and the command line's option.
_NOTATIONS = {
    "schema": ("from_json_schema", "--schema"),
    "regex": ("from_regex", "--regex"),
    "choices": ("from_choices", "--choice"),
    "gbnf": ("from_gbnf", "--grammar"),
    "lark": ("from_lark", "--grammar"),
    "language": ("builtin", "--language"),
}
_IN_FILES = "--schema", "--grammar"


def snippets(body: PlaygroundBody, service: Service, address: str) -> dict[str, str]:
    source = body.source()
    if source is None or source.notation not in _NOTATIONS:
        return {}
    # The seed stays at temperature 0, since some diffusion models start from noise.
    options = body.model_dump(include=_OPTIONS, exclude_none=True)
    if not body.temperature:
        options.pop("temperature", None)
    model = service.model.name or service.name  # A served name loads nothing.
    return {
        "python": _python(body, source, options, model),
        "curl": _curl(body, source, options, service, address),
        "command": _command(body, source, options, model),
    }


def _python(body: PlaygroundBody, source: Source, options: dict[str, Any], model: str) -> str:
    is_list = source.notation == "choices"
    constraint = repr(json.loads(source.text)) if is_list else _literal(source.text)
    keywords = "".join(f", {name}={value!r}" for name, value in options.items())
    if body.fragments:
        given = f"fragments = {_literal(_HOLE.join(body.fragments))}.split({_HOLE!r})"
        call = "infill(fragments, grammar" + f", prompt={body.prompt!r}" * bool(body.prompt)
    else:
        given, call = f"prompt = {_literal(body.prompt)}", "generate(prompt, grammar"
    return (
        "import banister\n\n"
        f"model = banister.load({model!r})\n"
        f"grammar = banister.Grammar.{_NOTATIONS[source.notation][0]}({constraint})\n"
        f"{given}\n"
        f"print(model.{call}{keywords}).text)"
    )


def _literal(text: str) -> str:
    """Text of several lines keeps them, if a raw string can hold it."""
    is_plain = text.replace("\n", "").isprintable() and "'''" not in text
    return f"r'''{text}'''" if "\n" in text and is_plain and text[-1] not in "'\\" else repr(text)


def _curl(
    body: PlaygroundBody, source: Source, options: dict[str, Any], service: Service, address: str
) -> str:
    given: dict[str, Any]
    if body.fragments:
        route, given = "infill", {"fragments": body.fragments, "instruction": body.prompt}
    elif service.model.prompter.chats:
        message = {"role": "user", "content": body.prompt}
        route, given = "v1/chat/completions", {"messages": [message]}
    else:
        route, given = "v1/completions", {"prompt": body.prompt}
    fields = [f'"{name}": {_json(value)}' for name, value in (given | options).items()]
    # A schema goes as it was written, so that its numbers keep their digits.
    constraint = source.text if source.notation in ("schema", "choices") else _json(source.text)
    fields.append(f'"structured_outputs": {{"{source.notation}": {constraint}}}')
    data = "{\n" + ",\n".join(fields) + "\n}"
    key = ['-H "Authorization: Bearer $BANISTER_API_KEY"'] * bool(service.settings.api_key)
    headers = ["-H 'Content-Type: application/json'", *key]
    return _continued([f"curl {quote(address + route)}", *headers, f"-d {quote(data)}"])


def _command(body: PlaygroundBody, source: Source, options: dict[str, Any], model: str) -> str:
    option = _NOTATIONS[source.notation][1]
    texts = json.loads(source.text) if source.notation == "choices" else [source.text]
    lines = [f"banister {'infill' if body.fragments else 'generate'} --model {quote(model)}"]
    lines += [f"--{name.replace('_', '-')} {quote(str(value))}" for name, value in options.items()]
    lines += [f"{option} {_file(text) if option in _IN_FILES else quote(text)}" for text in texts]
    if body.fragments:
        lines += [f"--prompt {quote(body.prompt)}"] * bool(body.prompt)
        lines.append(f"--exact {_file(_HOLE.join(body.fragments))}")
    else:
        lines.append("-- " * body.prompt.startswith("-") + quote(body.prompt))
    return _continued(lines)


def _file(text: str) -> str:
    """For bash and zsh. A real file could overwrite one of the user's."""
    return f"<(printf %s {quote(text)})"


def _json(value: Any) -> str:
    return json.dumps(value, ensure_ascii=False)


def _continued(lines: list[str]) -> str:
    return " \\\n  ".join(lines)
