"""slow_server.py FOLDER SECONDS: files and their ranges on loopback, each after a delay.

It prints its port. That much of S3 is enough to read a dataset, with the first folder as bucket.
"""

import asyncio
import contextlib
import re
import sys
from pathlib import Path
from urllib.parse import unquote

import harness

ROOT, DELAY = Path(sys.argv[1]), float(sys.argv[2])


async def serve(reader, writer):
    with (
        contextlib.closing(writer),
        contextlib.suppress(ConnectionError, asyncio.IncompleteReadError),
    ):
        while True:
            request = (await reader.readuntil(b"\r\n\r\n")).decode()
            await asyncio.sleep(DELAY)
            await answer(request, writer)


async def answer(request, writer):
    method, target, _ = request.split(" ", 2)
    if not (path := ROOT / unquote(target.partition("?")[0]).lstrip("/")).is_file():
        writer.write(b"HTTP/1.1 404 Not Found\r\nContent-Length: 0\r\n\r\n")
        return
    status, start, end = "200 OK", 0, (size := path.stat().st_size)
    if wanted := re.search(r"\nrange: bytes=(\d+)-(\d*)", request, re.IGNORECASE):
        start, end = int(wanted[1]), min(int(wanted[2] or size) + 1, size)
        status = f"206 Partial Content\r\nContent-Range: bytes {start}-{end - 1}/{size}"
    fixed = 'ETag: "1"\r\nLast-Modified: Thu, 01 Jan 2026 00:00:00 GMT'
    writer.write(f"HTTP/1.1 {status}\r\nContent-Length: {end - start}\r\n{fixed}\r\n\r\n".encode())
    if method == "GET":
        with path.open("rb") as file:
            await asyncio.get_running_loop().sendfile(writer.transport, file, start, end - start)


async def main():
    server = await asyncio.start_server(serve, "127.0.0.1", 0, backlog=1024)
    print(server.sockets[0].getsockname()[1], flush=True)
    await server.serve_forever()


harness.use_cores(1, first=1)
asyncio.run(main())
