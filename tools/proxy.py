"""An HTTP proxy between two ports of this host, which makes a bucket slow or unreliable.

The tests and the benchmark of remote storage use it.
"""

import asyncio
import contextlib
import dataclasses
import random
import re
import threading

_REQUEST = re.compile(rb"(GET|HEAD|PUT|POST|DELETE) (\S+) HTTP/1\.1\r\n")
_RANGE = re.compile(rb"\r\nrange: bytes=(\d+)-(\d+)", re.IGNORECASE)
_REFUSAL = b"HTTP/1.1 %d No\r\nContent-Length: 0\r\nConnection: close\r\n\r\n"


@dataclasses.dataclass
class Request:
    method: str
    path: str
    # The bytes asked for, if not all.
    span: range | None
    # What is done to it: "fail", "cut", "corrupt", "hang", "forbid", or nothing.
    fault: str | None
    # With the headers.
    reply_bytes: int = 0


class Proxy:
    """Use it as a context manager. Its attributes may be changed while it runs.

    Attributes:
      delay: The seconds added to each request.
      faults: By fault, the share of the requests that get it.
      is_read_only: Whether requests that write are forbidden.
      requests: All that it has seen.
    """

    def __init__(self, port, delay=0.0, seed=0):
        self.delay, self.faults, self.is_read_only, self.requests = delay, {}, False, []
        self._port, self._random = port, random.Random(seed)

    def __enter__(self):
        self._loop = asyncio.new_event_loop()
        self._server = self._loop.run_until_complete(
            asyncio.start_server(self._serve, "127.0.0.1", 0, limit=2**20, backlog=1024)
        )
        self.url = f"http://127.0.0.1:{self._server.sockets[0].getsockname()[1]}"
        self._thread = threading.Thread(target=self._loop.run_forever, daemon=True)
        self._thread.start()
        return self

    def __exit__(self, *_):
        asyncio.run_coroutine_threadsafe(self._stop(), self._loop).result()
        self._loop.call_soon_threadsafe(self._loop.stop)
        self._thread.join()
        self._loop.close()

    async def _stop(self):
        self._server.close()
        others = asyncio.all_tasks() - {asyncio.current_task()}
        for task in others:
            task.cancel()
        await asyncio.gather(*others, return_exceptions=True)

    async def _serve(self, from_client, to_client):
        current = []
        with contextlib.suppress(OSError, asyncio.CancelledError), contextlib.closing(to_client):
            from_server, to_server = await asyncio.open_connection(
                "127.0.0.1", self._port, limit=2**20
            )
            replies = asyncio.create_task(self._reply(from_server, to_client, current))
            with contextlib.closing(to_server):
                await self._ask(from_client, to_server, to_client, current)
            replies.cancel()

    async def _ask(self, from_client, to_server, to_client, current):
        while chunk := await from_client.read(2**20):
            if start := _REQUEST.match(chunk):
                current[:] = [request := self._noted(*map(bytes.decode, start.groups()), chunk)]
                await asyncio.sleep(10**6 if request.fault == "hang" else self.delay)
                if request.fault in ("fail", "forbid"):
                    to_client.write(_REFUSAL % (503 if request.fault == "fail" else 403))
                    return
            to_server.write(chunk)
            await to_server.drain()

    def _noted(self, method, path, head):
        span = _RANGE.search(head)
        shares = [*self.faults.values(), 1 - sum(self.faults.values())]
        (fault,) = self._random.choices([*self.faults, None], shares)
        if self.is_read_only and method not in ("GET", "HEAD"):
            fault = "forbid"
        self.requests.append(
            Request(method, path, span and range(int(span[1]), int(span[2]) + 1), fault)
        )
        return self.requests[-1]

    async def _reply(self, from_server, to_client, current):
        spoiled = None
        with contextlib.suppress(OSError), contextlib.closing(to_client):
            while chunk := await from_server.read(2**20):
                request = current[0]
                is_head = chunk.startswith(b"HTTP/1.")
                body = chunk.partition(b"\r\n\r\n")[2] if is_head else chunk
                request.reply_bytes += len(chunk)
                if body and request.fault in ("cut", "corrupt") and request is not spoiled:
                    spoiled, middle = request, len(chunk) - (len(body) + 1) // 2
                    if request.fault == "cut":
                        to_client.write(chunk[:middle])
                        return
                    chunk = chunk[:middle] + bytes([chunk[middle] ^ 255]) + chunk[middle + 1 :]
                to_client.write(chunk)
                await to_client.drain()
