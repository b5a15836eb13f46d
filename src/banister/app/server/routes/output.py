"""The output items of a response, and the events that build each one."""

from collections.abc import Iterator, Sequence
from typing import ClassVar

from banister.app.server.routes import logprobs
from banister.app.server.routes.replies import Json, new_id
from banister.decoding.result import Called, Done, Event, Settled, TokenLogprob, ToolCall


class Output:
    """An item that grows by one text, between `start` and `end`."""

    TYPE: ClassVar[str]
    ID_PREFIX: ClassVar[str]
    EVENT: ClassVar[str]
    """What the events of its text are named after."""
    FIELD: ClassVar[str]
    """Where its text stands."""

    def __init__(self, index: int) -> None:
        self._id = new_id(self.ID_PREFIX)
        self._index = index
        self._pieces: list[str] = []
        self._status = "in_progress"

    def item(self) -> Json:
        return {"id": self._id, "type": self.TYPE, "status": self._status}

    def start(self) -> Iterator[Json]:
        yield self._item_event("added")

    def add(self, text: str, tokens: Sequence[TokenLogprob] = ()) -> Json:
        self._pieces.append(text)
        return self._event(f"{self.EVENT}.delta", {"delta": text})

    def end(self, cut: bool = False) -> Iterator[Json]:
        self._status = "incomplete" if cut else "completed"
        yield from self._end_text()
        yield self._item_event("done")

    def _body(self) -> Json:
        return {self.FIELD: "".join(self._pieces)}

    def _end_text(self) -> Iterator[Json]:
        yield self._event(f"{self.EVENT}.done", self._body())

    def _event(self, kind: str, fields: Json) -> Json:
        place = {"item_id": self._id, "output_index": self._index}
        return {"type": f"response.{kind}", **place, **fields}

    def _item_event(self, kind: str) -> Json:
        place = {"type": f"response.output_item.{kind}", "output_index": self._index}
        return {**place, "item": self.item()}


class _InPart(Output):
    """An item whose text is the one part of its content."""

    FIELD = "text"

    def item(self) -> Json:
        return super().item() | {"content": [] if self._status == "in_progress" else [self._part()]}

    def start(self) -> Iterator[Json]:
        yield from super().start()
        yield self._event("content_part.added", {"part": self._part()})

    def _part(self) -> Json:
        return {"type": self.EVENT, **self._body()}

    def _end_text(self) -> Iterator[Json]:
        yield from super()._end_text()
        yield self._event("content_part.done", {"part": self._part()})

    def _event(self, kind: str, fields: Json) -> Json:
        return super()._event(kind, {"content_index": 0, **fields})


class ReasoningOutput(_InPart):
    TYPE, ID_PREFIX, EVENT = "reasoning", "rs_", "reasoning_text"

    def item(self) -> Json:
        return super().item() | {"summary": []}


class MessageOutput(_InPart):
    TYPE, ID_PREFIX, EVENT = "message", "msg_", "output_text"

    def __init__(self, index: int) -> None:
        super().__init__(index)
        self._logprobs: list[Json] = []
        self.doubtful = False
        """It holds values that are not the model's."""

    def item(self) -> Json:
        # OpenAI's client parses valid JSON whatever the status, but not outside the final answer.
        phase = {"phase": "commentary"} if self.doubtful else {}
        return super().item() | {"role": "assistant", **phase}

    def add(self, text: str, tokens: Sequence[TokenLogprob] = ()) -> Json:
        self._logprobs += (listed := logprobs.listed(tokens))
        return super().add(text) | {"logprobs": listed}

    def _body(self) -> Json:
        return super()._body() | {"logprobs": [*self._logprobs]}

    def _part(self) -> Json:
        return super()._part() | {"annotations": []}


class FunctionOutput(Output):
    TYPE, ID_PREFIX, EVENT, FIELD = "function_call", "fc_", "function_call_arguments", "arguments"

    def __init__(self, index: int, call: ToolCall) -> None:
        super().__init__(index)
        self._call = call

    def item(self) -> Json:
        return super().item() | {"call_id": self._call.id, "name": self._call.name} | self._body()


class CustomOutput(FunctionOutput):
    TYPE, ID_PREFIX, EVENT, FIELD = "custom_tool_call", "ctc_", "custom_tool_call_input", "input"


class Outputs:
    """A response's items. Each ends when the next starts, since only the last can be cut short."""

    def __init__(self) -> None:
        self._all: list[Output] = []

    def items(self) -> list[Json]:
        return [each.item() for each in self._all]

    def follow(self, event: Event) -> Iterator[Json]:
        match event:
            case Settled():
                yield from self._resume(ReasoningOutput if event.reasoning else MessageOutput)
                yield self._all[-1].add(event.text, event.logprobs)
            case Called(call):
                kind = CustomOutput if call.custom else FunctionOutput
                yield from self._start(kind(len(self._all), call))
                yield self._all[-1].add(call.text)
            case Done(result):
                if not result.tool_calls:
                    yield from self._resume(MessageOutput)
                if isinstance(last := self._all[-1], MessageOutput):
                    last.doubtful = bool(result.cut)
                yield from last.end(result.shortened)

    def _resume(self, kind: type[Output]) -> Iterator[Json]:
        if not (self._all and isinstance(self._all[-1], kind)):
            yield from self._start(kind(len(self._all)))

    def _start(self, output: Output) -> Iterator[Json]:
        if self._all:
            yield from self._all[-1].end()
        self._all.append(output)
        yield from output.start()
