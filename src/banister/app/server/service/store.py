"""Recent responses and their items, which later requests name by id and do not send again.

They are held in memory only. An id cannot be guessed, so only its own client can ask for it.
"""

import threading
from collections.abc import Iterable, Sequence

from cachetools import LRUCache

from banister.app.server.bodies.items import ITEMS, Item, Reference
from banister.app.server.errors import ApiError
from banister.app.server.settings import Settings

# Bytes that an entry's key and places in the cache take.
_OVERHEAD = 400


class Store:
    def __init__(self, settings: Settings) -> None:
        self._max_body = settings.max_body
        self._lock = threading.Lock()
        self._kept = LRUCache[str, bytes](settings.max_stored, lambda data: len(data) + _OVERHEAD)

    def keep(self, key: str, items: Sequence[Item]) -> None:
        data = ITEMS.dump_json([*items])
        with self._lock:
            if self._kept.getsizeof(data) <= self._kept.maxsize:
                self._kept[key] = data

    def resolve(self, given: Iterable[Item | Reference]) -> list[Item]:
        """`given`, with the items that each reference stands for."""
        items: list[Item] = []
        size = 0
        for item in given:
            if not isinstance(item, Reference):
                items.append(item)
                continue
            data = self._find(item.id)
            if (size := size + len(data)) > self._max_body:
                message = f"the items named are over {self._max_body} bytes"
                raise ApiError(413, f"{message}; raise that with --max-body", "request_too_large")
            items += ITEMS.validate_json(data)
        return items

    def _find(self, key: str) -> bytes:
        with self._lock:
            if data := self._kept.get(key):
                return data
        raise ApiError(
            404,
            f"{key!r} is not stored: the server keeps recent responses only, in memory, up to "
            '--max-stored bytes. Send the items themselves, as clients do with "store": false',
            "not_found",
        )
