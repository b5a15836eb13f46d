"""Whole answers from one GGUF file: `banister serve` beside llama-server, one after the other.

Both get the same threads and the same prompt tokens, at temperature 0, and both keep prompts in
their caches. Each starts afresh for every row and warms up on a few other prompts.
"""

import json
import re
import socket
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from pathlib import Path

import httpx
import psutil

import banister
from benchmarks.common.llama_builds import gguf_file, llama_server
from benchmarks.speed.inputs import Table

MODEL = "HuggingFaceTB/SmolLM2-1.7B-Instruct"
# llama.cpp comes with no grammar of SQL. This one costs it little, and like ours takes any kind
# of statement.
ANY_QUERY = 'root ::= ("SELECT" | "WITH" | "INSERT" | "UPDATE" | "DELETE" | "CREATE") [^;`]+ ";"?'
TOPICS = "tides", "bread", "chess", "glaciers", "the violin", "bees", "paper", "railways"
FORMS = "Write a paragraph about {}.", "Explain {} to a child.", "Tell a short story about {}."


def venues(settings):
    """The prompts, and the fields of a request to Banister and of one to llama-server."""
    schema = json.loads((settings.data / "tasks/venue_schema.json").read_text("utf-8"))
    fields = {"json_schema": schema}
    return [row["text"] for row in settings.rows("tasks/venues.jsonl")], fields, fields


def free_text(settings):
    prompts = [form.format(topic) for form in FORMS for topic in TOPICS]
    return prompts[settings.half :: 2], {"max_tokens": 96}, {"max_tokens": 96}


def queries(settings):
    prompts = []
    for row in settings.rows("tasks/queries.jsonl"):
        script = (settings.data / f"tasks/databases/{row['database']}.sql").read_text("utf-8")
        tables = "\n".join(re.findall(r"CREATE TABLE.*?;", script, re.DOTALL | re.IGNORECASE))
        prompts.append(f"{tables}\n\nAnswer with just one SQL query. {row['question']}")
    fields = {"max_tokens": 128}
    return prompts, {**fields, "language": "sql"}, {**fields, "grammar": ANY_QUERY}


# The task, how many clients ask at once, and how many answers are timed.
ROWS = {
    "venues": (venues, 1, 48),
    "venues-8": (venues, 8, 48),
    "text": (free_text, 1, 8),
    "sql": (queries, 1, 32),
}


def whole_answers(settings, rows=ROWS):
    path = gguf_file(MODEL, "Q4_K_M")
    model = banister.load(path)
    prompter, threads = model.prompter, model.decoder.backend.threads
    table = []
    for name in rows:
        task, clients, count = ROWS[name]
        prompts, ours, theirs = task(settings)
        prompts = prompts[-clients - 1 :] + prompts[: min(count, settings.most or count)]
        schema = ours.get("json_schema")
        chats = [{"messages": [{"role": "user", "content": text}], **ours} for text in prompts]
        raw = [{"prompt": prompter.encode(text, schema=schema), **theirs} for text in prompts]
        own_command = [sys.executable, "-m", "banister.app", "serve", "--model", path]
        peer_command = [llama_server(), "--model", path, "--threads", threads, "--offline"]
        peer_command += ["--parallel", clients, "--ctx-size", 4096]
        own = measure(own_command, "/v1/chat/completions", chats, clients, settings)
        peer = measure(peer_command, "/v1/completions", raw, clients, settings)
        figures = [figure for pair in zip(own, peer, strict=True) for figure in pair]
        table.append([name.partition("-")[0], clients, own[0] / peer[0], *figures])
    columns = ["Task", "Clients", "Ratio"]
    for figure in "Answers a second", "Tokens an answer", "Peak GB":
        columns += [figure, "llama-server"]
    return [Table(f"Whole answers from SmolLM2-1.7B as Q4_K_M, {threads} threads", columns, table)]


def measure(command, route, bodies, clients, settings):
    """Answers a second, tokens an answer and peak memory. The first few bodies only warm up."""
    with serving(command) as (process, client), ThreadPoolExecutor(clients) as pool:

        def tokens_of(body):
            reply = client.post(route, json={**body, "temperature": 0}).raise_for_status().json()
            return reply["usage"]["completion_tokens"]

        clock = (lambda: sum(process.cpu_times()[:2])) if settings.cpu_time else time.perf_counter
        tokens_of(bodies[0])
        list(pool.map(tokens_of, bodies[1 : clients + 1]))
        started = clock()
        tokens = list(pool.map(tokens_of, bodies[clients + 1 :]))
        rate = len(tokens) / (clock() - started)
        peak = re.search(r"VmHWM:\s*(\d+)", Path(f"/proc/{process.pid}/status").read_text())
        return rate, sum(tokens) / len(tokens), int(peak[1]) * 1024 / 1e9


@contextmanager
def serving(command):
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    words = [*map(str, command), "--host", "127.0.0.1", "--port", str(port)]
    process = psutil.Popen(words, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
    try:
        url = f"http://127.0.0.1:{port}"
        with httpx.Client(base_url=url, timeout=None, trust_env=False) as client:
            while not is_ready(client):
                if process.poll() is not None:
                    raise RuntimeError(f"{' '.join(words)} ended with {process.returncode}")
                time.sleep(0.2)
            yield process, client
    finally:
        process.terminate()
        process.wait()


def is_ready(client):
    with suppress(httpx.TransportError):
        return client.get("/health").is_success
    return False
