"""Puts a server under load: it starts one on loopback, and checks every answer.

    python -m benchmarks.speed.server_load --model HuggingFaceTB/SmolLM2-135M-Instruct

With no model it uses a scripted one, which tests all but the gain from sharing passes.
"""

import argparse
import json
import multiprocessing
import random
import re
import signal
import socket
import statistics
import sys
import time
from collections import Counter
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from urllib.parse import urlsplit

import httpx
import jsonschema

import banister
from banister.app.server.application import address_of, listen, serve_on
from banister.app.server.settings import Settings
from benchmarks.common.reciter import reciter

CHAT = "/v1/chat/completions"
SPAWN = multiprocessing.get_context("spawn")
ANSWER = '{"name": "Bo", "age": 9, "city": "Oslo"}'
NAMES = ["Ada", "Bo", "Chidi", "Dana", "Emil", "Farah", "Goro", "Hana"]
CITIES = ["Oslo", "Lima", "Accra", "Hanoi", "Perth"]
MALFORMED = [
    b'{"messages": [',
    b'{"messages": []}',
    b'{"messages": [{"role": "user", "content": "a"}], "temperature": -1}',
    b'{"messages": [{"role": "user", "content": "a"}], "structured_outputs": {"regex": "("}}',
    b'{"messages": [{"role": "user", "content": "a"}], "json_schema": {"type": "colour"}}',
    b"\xff\xfe",
]


def load_model(name: str | None) -> banister.Model:
    return banister.load(name) if name else reciter(ANSWER)


def serve(listener: socket.socket, make_model: Callable[..., banister.Model], *arguments) -> None:
    signal.signal(signal.SIGTERM, lambda *_: sys.exit())
    serve_on(listener, make_model(*arguments), Settings())


@contextmanager
def served(make_model: Callable[..., banister.Model], *arguments) -> Iterator["Load"]:
    """A server with the default settings, in a process of its own."""
    with listen(Settings(port=0)) as listener:
        load = Load(address_of(listener))
        server = SPAWN.Process(target=serve, args=(listener, make_model, *arguments))
        server.start()
    try:
        yield load
    finally:
        server.terminate()
        server.join()


def chat(prompt: str, **fields) -> dict:
    return {"messages": [{"role": "user", "content": prompt}], **fields}


def extraction(number: int) -> dict:
    """Each request has its own prompt and its own schema, so neither is served from a cache."""
    draw = random.Random(number)
    properties = {
        "name": {"type": "string"},
        "age": {"type": "integer", "maximum": 100 + number},
        "city": {"type": "string"},
    }
    schema = {"type": "object", "properties": properties, "required": [*properties]}
    prompt = f"{draw.choice(NAMES)}, {draw.randrange(18, 90)}, lives in {draw.choice(CITIES)}."
    return chat(prompt, json_schema=schema | {"additionalProperties": False}, max_tokens=48)


def costly_schema() -> dict:
    fields = {
        f"field{n}": {"type": "string", "pattern": f"^[a-f]{{{n % 7 + 1}}}-{n}$"}
        for n in range(8000)
    }
    return {"type": "object", "properties": fields, "additionalProperties": False}


class Load:
    def __init__(self, address: str) -> None:
        self.port = urlsplit(address).port
        self.web = httpx.Client(base_url=address, timeout=600, trust_env=False)

    def metric(self, name: str) -> float:
        found = re.search(rf"^{name} (\S+)$", self.web.get("/metrics").text, re.MULTILINE)
        return float(found[1]) if found else float("nan")

    def ask(self, number: int) -> str:
        body = extraction(number)
        reply = self.web.post(CHAT, json=body)
        if reply.status_code != 200:
            return f"FAILED with {reply.status_code}"
        try:
            text = reply.json()["choices"][0]["message"]["content"]
            jsonschema.validate(json.loads(text), body["json_schema"])
        except (ValueError, jsonschema.ValidationError):
            return "FAILED as invalid"
        return "valid"

    def ask_badly(self, number: int) -> str:
        reply = self.web.post(CHAT, content=MALFORMED[number // 10 % len(MALFORMED)])
        shaped = reply.status_code == 400 and "message" in reply.json()["error"]
        return "refused" if shaped else f"FAILED with {reply.status_code}"

    def leave(self, number: int) -> str:
        """Hangs up in the middle of the upload, of a plain request or of a stream."""
        way = number // 10 % 3
        body = json.dumps(extraction(number) | {"stream": way == 2})
        head = f"POST {CHAT} HTTP/1.1\r\nHost: localhost\r\nContent-Length: {len(body)}\r\n\r\n"
        with socket.create_connection(("127.0.0.1", self.port)) as connection:
            connection.sendall((head + (body if way else body[:20])).encode())
            time.sleep(0.3)
        return "left"

    def run(self, numbers: range, clients: int, mixed: bool) -> tuple[Counter, float, list[float]]:
        """The outcomes, valid answers a second, and the server's megabytes after each quarter."""
        special = {3: self.ask_badly, 7: self.leave} if mixed else {}
        outcomes, memory = Counter(), []
        started = time.perf_counter()
        with ThreadPoolExecutor(clients) as pool:
            for outcome in pool.map(lambda n: special.get(n % 10, self.ask)(n), numbers):
                outcomes[outcome] += 1
                if outcomes.total() % max(1, len(numbers) // 4) == 0:
                    memory.append(self.metric("process_resident_memory_bytes") / 1e6)
        return outcomes, outcomes["valid"] / (time.perf_counter() - started), memory

    def seconds_for(self, number: int) -> float:
        started = time.perf_counter()
        assert self.ask(number) == "valid"
        return time.perf_counter() - started

    def beside_costly_schema(self) -> str:
        body = chat("Fill it in.", json_schema=costly_schema(), max_tokens=8, show_schema=False)
        alone = statistics.median(self.seconds_for(number) for number in range(5000, 5003))
        beside: list[float] = []
        with ThreadPoolExecutor(1) as pool:
            costly = pool.submit(self.web.post, CHAT, json=body)
            while not costly.done():
                beside.append(self.seconds_for(6000 + len(beside)))
        reply = costly.result()
        return (
            f"{alone:.2f} s alone; at worst {max(beside):.2f} s, over {len(beside)} requests, "
            f"beside a schema that took {reply.elapsed.total_seconds():.1f} s "
            f"(status {reply.status_code})"
        )

    def first_text(self, characters: int) -> str:
        schema = {
            "type": "object",
            "properties": {"story": {"type": "string", "minLength": characters}},
        }
        body = chat(
            "Tell a long story about a lighthouse keeper.",
            json_schema=schema | {"required": ["story"], "additionalProperties": False},
            max_tokens=100,
            stream=True,
            stream_options={"include_usage": True},
        )
        started, times = time.perf_counter(), []
        with self.web.stream("POST", CHAT, json=body) as reply:
            for line in reply.iter_lines():
                if line.startswith("data: {"):
                    chunk = json.loads(line.removeprefix("data: "))
                    if any(choice["delta"].get("content") for choice in chunk["choices"]):
                        times.append(time.perf_counter() - started)
        total = time.perf_counter() - started
        return (
            f"{chunk['usage']['completion_tokens']} tokens in {total:.2f} s; "
            f"of {len(times)} pieces, the first at {times[0] / total:.0%} and the middle one at "
            f"{statistics.median(times) / total:.0%} of the time"
        )


def measure(load: Load, requests: int, clients: int, scripted: bool) -> bool:
    load.run(range(1000, 1004), 4, mixed=False)
    _, alone, _ = load.run(range(2000, 2008), 1, mixed=False)
    print(f"1 client: {alone:.2f} answers a second")
    outcomes, together, memory = load.run(range(requests), clients, mixed=True)
    print(
        f"{clients} clients: {together:.2f} answers a second, {together / alone:.1f} times as many"
    )
    print("outcomes:", dict(outcomes))
    print("memory after each quarter, MB:", *(f"{megabytes:.0f}" for megabytes in memory))
    print("one request:", load.beside_costly_schema())
    print("stream:", load.first_text(80 if scripted else 400))
    faults = 'status="500"' in load.web.get("/metrics").text
    print("still admitted:", load.metric("banister_requests_admitted"), "any 500:", faults)
    return not faults and not any(outcome.startswith("FAILED") for outcome in outcomes)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--model")
    parser.add_argument("--requests", type=int, default=200)
    parser.add_argument("--clients", type=int, default=16)
    arguments = parser.parse_args()
    with served(load_model, arguments.model) as load:
        sys.exit(not measure(load, arguments.requests, arguments.clients, not arguments.model))


if __name__ == "__main__":
    main()
