"""A server with the plug-ins' own routes and guides, around a function instead of an engine."""

import asyncio
import socket
import threading
from contextlib import contextmanager

import numpy as np
import uvicorn
from fastapi import FastAPI, Request, Response

from banister import Model
from banister.backends.remote.causal import RemoteBackend
from banister.backends.remote.connection import Connection
from banister.backends.remote.protocol import VERSION, Description
from banister.integrations.hosts.guide import Guide
from banister.integrations.hosts.routes import Served, router


class MockServer:
    def __init__(self):
        self.app = FastAPI()
        self.app.include_router(router(lambda: self.served))
        self.address = ""
        self.keys = []
        self.refusals = []
        """Responses that the next requests get instead."""
        self.writing = self.dense_runs = 0
        self.pause = 0

    async def __call__(self, scope, receive, send):
        self.keys.append(Request(scope).headers.get("authorization"))
        answering = self.refusals.pop(0) if self.refusals else self.app
        await answering(scope, receive, send)

    def refuse(self, *statuses, **headers):
        self.refusals += [Response("no", status, headers) for status in statuses]

    def serve(self, next_logprobs, vocabulary, tokenizer=None, max_length=4096):
        """A run of the model before may still be going, and counts in nothing from here on."""
        steps = self.steps = []

        async def write(prompt, assignment):
            guide = Guide(assignment, vocabulary)
            self.writing += 1
            self.dense_runs += assignment.run.dense
            try:
                while not set(guide.tokens[-1:]) & set(vocabulary.end_tokens):
                    logits = np.array(next_logprobs(prompt + guide.tokens), np.float32)
                    guide.pick(len(guide.tokens), logits)
                    steps.append(guide.tokens[-1])
                    yield guide.lines[-1]
                    await asyncio.sleep(self.pause)
            finally:
                self.writing -= 1

        self.served = Served("toy", tokenizer, vocabulary, max_length, write)
        self.keys, self.refusals, self.pause, self.dense_runs = [], [], 0, 0

    def model(self, next_logprobs, vocabulary, tokenizer=None):
        """A client whose `tokenizer` does not come from the server. An empty prompt is token 0."""
        self.serve(next_logprobs, vocabulary)
        description = Description(
            version=VERSION,
            name="toy",
            max_length=self.served.max_length,
            end_tokens=[],
            digest=self.served.digest,
            tokenizer=None,
            tokenizer_settings={},
        )
        backend = RemoteBackend(Connection(self.address), description, vocabulary, [0])
        return Model.from_backend(backend, vocabulary, tokenizer)


@contextmanager
def listening():
    mock = MockServer()
    with socket.create_server(("127.0.0.1", 0)) as listener:
        listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        mock.address = f"http://127.0.0.1:{listener.getsockname()[1]}"
        config = uvicorn.Config(mock, log_level="critical", lifespan="off", interface="asgi3")
        server = uvicorn.Server(config)
        thread = threading.Thread(target=server.run, args=([listener],))
        thread.start()
        try:
            yield mock
        finally:
            server.should_exit = True
            thread.join()
