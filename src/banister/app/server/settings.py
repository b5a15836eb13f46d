"""Where the server listens, and what it lets one request use."""

from dataclasses import dataclass
from typing import Annotated

from typer import Option

LOOPBACK = ("127.0.0.1", "localhost", "::1")


@dataclass(frozen=True)
class Settings:
    host: Annotated[str, Option(help="The address to listen on.")] = LOOPBACK[0]
    port: Annotated[int, Option(min=0, max=65535, help="0 takes any free port.")] = 8000
    api_key: Annotated[
        str | None, Option(envvar="BANISTER_API_KEY", help="The key that clients must send.")
    ] = None
    served_name: Annotated[
        str | None, Option(help="The model's name in requests, if not that of --model.")
    ] = None
    max_active: Annotated[int, Option(min=1, help="Requests decoded at once.")] = 16
    max_queue: Annotated[int, Option(min=0, help="Requests that may wait their turn.")] = 64
    max_body: Annotated[int, Option(min=1, help="Bytes in a request.")] = 1 << 20
    max_stored: Annotated[
        int, Option(min=0, help="Bytes of recent responses kept in memory, for use by id.")
    ] = 1 << 26
    max_tokens: Annotated[int, Option(min=1, help="The most that an answer may have.")] = 1 << 15
    timeout: Annotated[
        float, Option(min=0, help="Seconds of decoding after which a text is closed.")
    ] = 300.0
    compile_timeout: Annotated[float, Option(min=0, help="Seconds to compile a constraint.")] = 30.0
