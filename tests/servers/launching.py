"""Starts vLLM and SGLang on the CPU. They listen on loopback, and report to and probe nobody."""

import os
import signal
import socket
import subprocess
import time
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import NamedTuple

import httpx
import psutil

KEY = "sesame"
CONTEXT = 1024
_STARTING_SECONDS = 900

_SETTINGS = {
    "CUDA_VISIBLE_DEVICES": "",
    "DO_NOT_TRACK": "1",
    "GLOO_SOCKET_IFNAME": "lo",
    "HF_HUB_DISABLE_TELEMETRY": "1",
    "HF_HUB_OFFLINE": "1",
    "OMP_NUM_THREADS": "1",
    "SGLANG_HOST_IP": "127.0.0.1",
    "TORCHDYNAMO_DISABLE": "1",
    "VLLM_HOST_IP": "127.0.0.1",
    "VLLM_NO_USAGE_STATS": "1",
}
_VLLM_SETTINGS = {
    "TRITON_INTERPRET": "1",
    "VLLM_CPU_CI_ENV": "1",
    "VLLM_CPU_OMP_THREADS_BIND": "nobind",
    "VLLM_ENGINE_READY_TIMEOUT_S": str(_STARTING_SECONDS),
    "VLLM_PLUGINS": "banister,on_cpu",
    "VLLM_TARGET_DEVICE": "cpu",
}
_COMMANDS = {
    "sglang": f"""-m sglang.launch_server --grammar-backend banister --device cpu
        --attention-backend torch_native --sampling-backend pytorch --disable-overlap-schedule
        --context-length {CONTEXT} --max-total-tokens 8192 --max-running-requests 32
        --watchdog-timeout 3600 --skip-server-warmup --sleep-on-idle --model-path""",
    "vllm": f"""-m vllm.entrypoints.cli.main serve
        --logits-processors banister.integrations.vllm.rows:Rows --enforce-eager
        --max-model-len {CONTEXT} --max-num-seqs 32 --block-size 32
        --kv-cache-memory-bytes 500000000 --gpu-memory-utilization 0.1
        --distributed-executor-backend uni -cc {{"custom_ops":["none"]}} --model""",
}


class Server(NamedTuple):
    host: str
    address: str
    process: subprocess.Popen

    def kill(self):
        with suppress(ProcessLookupError):
            os.killpg(self.process.pid, signal.SIGKILL)
        self.process.wait()


def settings_for(host):
    own = {"PYTHONPATH": str(Path(__file__).parent / "stand_ins" / host)}
    return os.environ | _SETTINGS | own | (_VLLM_SETTINGS if host == "vllm" else {})


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


@contextmanager
def running(host, environments: Path, model, folder: Path, *options, port=None):
    """`model` is a local folder. The server's log and its ranks' rendezvous go into `folder`."""
    port = port or free_port()
    settings = settings_for(host)
    settings["SGLANG_DISTRIBUTED_INIT_METHOD_OVERRIDE"] = (folder / f"{time.time_ns()}").as_uri()
    command = [environments / host / "bin" / "python", *_COMMANDS[host].split(), model, *options]
    command += ["--host", "127.0.0.1", "--port", str(port), "--api-key", KEY, "--dtype", "float32"]
    command += ["--served-model-name", "small"]
    with (log := folder / f"{host}.log").open("w") as out:
        process = subprocess.Popen(
            command, env=settings, stdout=out, stderr=out, start_new_session=True
        )
    server = Server(host, f"http://127.0.0.1:{port}", process)
    try:
        _wait_until_ready(server, log)
        yield server
    finally:
        with suppress(psutil.Error):
            family = [parent := psutil.Process(process.pid), *parent.children(recursive=True)]
            print(f"\n{host} used {sum(sum(each.cpu_times()[:2]) for each in family):.0f} s of CPU")
        server.kill()


def _wait_until_ready(server, log):
    deadline = time.monotonic() + _STARTING_SECONDS
    with httpx.Client(headers={"Authorization": f"Bearer {KEY}"}, trust_env=False) as client:
        while server.process.poll() is None and time.monotonic() < deadline:
            with suppress(httpx.TransportError):
                if client.get(f"{server.address}/v1/models").is_success:
                    return
            time.sleep(1)
    raise RuntimeError(f"{server.host} did not start:\n{log.read_text()[-4000:]}")
