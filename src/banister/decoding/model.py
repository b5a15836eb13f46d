"""The calls that every model answers, whichever way it decodes."""

import math
from collections.abc import AsyncGenerator, Callable, Iterable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from numbers import Integral
from typing import Any

from banister.background import in_background, items_in_background
from banister.deadlines import Deadline
from banister.decoding.causal.backend import Backend, FunctionBackend
from banister.decoding.causal.decoder import CausalDecoder
from banister.decoding.chat.conversation import Conversation
from banister.decoding.chat.template import Template
from banister.decoding.chat.turn import TurnTask, write_turns
from banister.decoding.constraint import Check, all_of
from banister.decoding.diffusion.decoder import DiffusionDecoder
from banister.decoding.diffusion.denoiser import Conventions, Denoiser, as_denoiser
from banister.decoding.options import BadArgument, require_text
from banister.decoding.prompts import Prompt, Prompter
from banister.decoding.result import Done, Event, Result
from banister.decoding.sampling import NEVER, log_sum
from banister.decoding.scheduler import Job, Scheduler
from banister.decoding.stops import cut_at_stops
from banister.decoding.task import Decoder, Steps, Task
from banister.decoding.tokenizer import Tokenizer
from banister.engine.runtime import jit
from banister.engine.vocabulary import Vocabulary
from banister.errors import Cancelled, Unsatisfiable


class Stream(Iterator[Event]):
    """Events, made as they are asked for. Work stops when it is cancelled, closed or dropped."""

    def __init__(self, task: Task[Any], events: Iterator[tuple[int, Event | Exception]]) -> None:
        self._task = task
        self._events = events

    def __next__(self) -> Event:
        if not self._task.deadline.cancelled:
            _, event = next(self._events)
            if isinstance(event, Event):
                return event
            if not isinstance(event, Cancelled):
                self.close()
                raise event
        self.close()
        raise StopIteration

    def cancel(self) -> None:
        """Ends the stream at once, with no `Done`. Any thread may call this."""
        self._task.deadline.cancel()

    def close(self) -> None:
        self._events = iter(())

    def results(self) -> list[Result]:
        """Runs to the end."""
        return [event.result for event in self if isinstance(event, Done)]


class Model:
    """A language model whose answers are always valid.

    Calls from different threads share forward passes. The keywords are those of `options_type`.
    """

    def __init__(self, decoder: Decoder, name: str = "") -> None:
        self.decoder = decoder
        self.name = name
        self.options_type = decoder.options_type
        self.prompter = decoder.prompter
        self.vocabulary = decoder.prompter.vocabulary
        self.template = Template(self.prompter)
        self.scheduler = Scheduler(decoder.forward)

    @classmethod
    def from_backend(
        cls,
        backend: Backend,
        vocabulary: Vocabulary,
        tokenizer: Tokenizer | None = None,
        name: str = "",
    ) -> "Model":
        """A left-to-right model. With no tokenizer, text is cut into the longest tokens."""
        return cls(CausalDecoder(backend, Prompter(vocabulary, tokenizer)), name)

    @classmethod
    def from_causal(
        cls, next_logprobs: Callable[[list[int]], Any], vocabulary: Vocabulary
    ) -> "Model":
        """A left-to-right model from a function of the token ids so far, prompt included."""
        return cls.from_backend(FunctionBackend(next_logprobs, len(vocabulary)), vocabulary)

    @classmethod
    def from_denoiser(
        cls,
        logprobs: Denoiser | Callable[[list[int | None]], Any],
        vocabulary: Vocabulary,
        tokenizer: Tokenizer | None = None,
        name: str = "",
        *,
        conventions: Conventions | None = None,
    ) -> "Model":
        """A diffusion model. A function gets the prompt's ids and the slots, None for a mask."""
        denoiser, prompter = as_denoiser(logprobs, len(vocabulary)), Prompter(vocabulary, tokenizer)
        return cls(DiffusionDecoder(denoiser, prompter, conventions or Conventions()), name)

    def generate(self, prompt: Prompt = "", constraint: Any = None, **options: Any) -> Result:
        """One valid answer."""
        return self._results(self._task(prompt, constraint, options))[0]

    def sample(
        self, prompt: Prompt = "", constraint: Any = None, *, n: int = 1, **options: Any
    ) -> list[Result]:
        """`n` valid answers, at temperature 1 unless told otherwise."""
        if options.get("temperature") is None:
            options["temperature"] = 1.0
        fragments = options.pop("fragments", None)
        return self._results(self._task(prompt, constraint, options, fragments, n))

    def infill(
        self,
        fragments: Sequence[str],
        constraint: Any = None,
        *,
        prompt: Prompt | None = None,
        **options: Any,
    ) -> Result:
        """Fills the holes between `fragments`, so that the whole text is valid."""
        return self._results(self._task(prompt, constraint, options, fragments))[0]

    def stream(
        self,
        prompt: Prompt | None = "",
        constraint: Any = None,
        *,
        fragments: Sequence[str] | None = None,
        n: int = 1,
        **options: Any,
    ) -> Stream:
        """The events of `generate`, or with `fragments` of `infill`. Bad arguments raise here."""
        return self._stream(self._task(prompt, constraint, options, fragments, n))

    async def agenerate(
        self, prompt: Prompt = "", constraint: Any = None, **options: Any
    ) -> Result:
        """`generate` for asyncio. The work stops when the task is cancelled."""
        return await in_background(partial(self.generate, prompt, constraint, **options))

    async def ainfill(
        self, fragments: Sequence[str], constraint: Any = None, **options: Any
    ) -> Result:
        """`infill` for asyncio. The work stops when the task is cancelled."""
        return await in_background(partial(self.infill, fragments, constraint, **options))

    def astream(
        self, prompt: Prompt | None = "", constraint: Any = None, **options: Any
    ) -> AsyncGenerator[Event, None]:
        """`stream` for `async for`. Bad arguments raise at the first event."""
        return items_in_background(partial(self.stream, prompt, constraint, **options))

    def generate_many(
        self,
        prompts: Iterable[Prompt],
        constraint: Any = None,
        *,
        batch_size: int = 16,
        **options: Any,
    ) -> list[Result]:
        """What `generate` gives for each prompt, with `batch_size` of them sharing each pass."""
        if isinstance(prompts, str):
            raise BadArgument("generate_many takes a list of prompts, not one text")
        _require_positive("batch_size", batch_size)
        compiled = all_of(constraint)
        tasks = (self._task(prompt, compiled, options) for prompt in prompts)
        jobs = (self._job(replace(task, streams=False)) for task in tasks)
        results = {}
        for index, event in self.scheduler.run(jobs, batch_size):
            if isinstance(event, Exception):
                event.add_note(f"while answering prompt {index}")
                raise event
            if isinstance(event, Done):
                results[index] = event.result
        return [results[index] for index in range(len(results))]

    def rank(self, prompt: Prompt, options: Iterable[str], **keywords: Any) -> dict[str, float]:
        """The probability of each option as the whole answer. They sum to 1."""
        if isinstance(options, str) or not (answers := list(options)):
            raise BadArgument("rank takes a list of at least one option")
        for answer in answers:
            require_text("each option", answer)
        if keywords.get("tools") or keywords.get("reasoning"):
            raise BadArgument("rank scores whole answers, so it takes no tools and no reasoning")
        task = self._task(prompt, None, keywords | {"reasoning": False}, at_answer=True)
        logs = dict.fromkeys(answers, NEVER)

        def steps() -> Steps:
            logs.update(zip(logs, (yield from self.decoder.score(task, list(logs))), strict=True))

        _finish(self.scheduler.run([(steps(), task.deadline)]))
        if (total := log_sum(list(logs.values()))) == NEVER:
            raise Unsatisfiable("the model gives none of the options any probability")
        return {answer: math.exp(log - total) for answer, log in logs.items()}

    def _stream(self, task: Task[Any]) -> Stream:
        return Stream(task, self.scheduler.run([self._job(task)]))

    def _job(self, task: Task[Any]) -> Job:
        if isinstance(task, TurnTask):
            return write_turns(self.decoder, task), task.deadline
        steps = task.deadline.run(cut_at_stops, self.decoder.decode, task, self.vocabulary)
        return steps, task.deadline

    def _results(self, task: Task[Any]) -> list[Result]:
        return _finish(self.scheduler.run([self._job(replace(task, streams=False))]))

    def _task(
        self,
        prompt: Prompt | None,
        constraint: Any,
        keywords: dict[str, Any],
        fragments: Sequence[str] | None = None,
        draws: int = 1,
        at_answer: bool = False,
    ) -> Task[Any]:
        options = self.options_type.read(keywords)
        _require_positive("n", draws)
        options.require_tokens(len(self.vocabulary))
        if fragments is not None:
            if isinstance(fragments, str) or not (fragments := tuple(fragments)):
                raise BadArgument("fragments is a list of texts with a hole between neighbours")
            for fragment in fragments:
                require_text("each fragment", fragment)
            if options.prefix:
                raise BadArgument("infilling takes no prefix: put it in the first fragment")
            if options.min_tokens:
                raise BadArgument("infilling takes no min_tokens")
        jit.prepare()  # Once for the process, and no part of any call's time.
        deadline = Deadline(options.timeout)
        required = deadline.run(all_of, constraint, options.check and Check(options.check))
        is_empty = prompt is None or (fragments is not None and prompt == "")
        if fragments is not None and options.tools:
            raise BadArgument("infilling takes no tools")
        asked: Any = [] if is_empty else prompt
        chat = deadline.run(Conversation, self.template, asked, required, options)
        options = chat.options
        given = fragments or (options.prefix and [options.prefix, ""]) or None
        vocabulary = self.vocabulary.with_ends(map(int, options.end_tokens))
        required = deadline.run(required.for_writing, options, given, vocabulary)
        task = Task(
            chat.prompt, required, options, fragments, draws, chat.is_document, deadline=deadline
        )
        if fragments is not None or at_answer:
            return replace(task, prompt=chat.at_answer(task.prompt))
        return task if chat.is_plain else TurnTask(**vars(task), conversation=chat)


def _finish(events: Iterator[tuple[int, Event | Exception]]) -> list[Result]:
    results = []
    for _, event in events:
        if isinstance(event, Exception):
            raise event
        if isinstance(event, Done):
            results.append(event.result)
    return results


def _require_positive(name: str, value: object) -> None:
    if not isinstance(value, Integral) or int(value) < 1:
        raise BadArgument(f"{name} must be a whole number from 1 up, not {value!r}")
