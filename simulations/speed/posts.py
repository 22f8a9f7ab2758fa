"""Durable one-row posts from 16 clients, beside an empty FastAPI route on the same server.

Each client keeps one connection, and sends its next post when the last has been answered.
"""

import asyncio
import tempfile
import time
from statistics import median

from simulations.shared.live import Live
from simulations.shared.running import machine, print_table

CLIENTS, POSTS, ROUNDS = 16, 3_000, 9
OPTIONS = ["--silence", "negative", "--every", "1d", "--window", "100000", "--cost-fn", "amount"]

EMPTY = """
import socket, sys
import uvicorn
from fastapi import FastAPI

app = FastAPI()

@app.post("/v1/predictions")
async def nothing():
    return {}

listener = socket.create_server(("127.0.0.1", 0))
listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
print("http://%s:%d/" % listener.getsockname(), file=sys.stderr, flush=True)
uvicorn.Server(uvicorn.Config(app, log_level="error")).run([listener])
"""


def request(row):
    score, moment = row * 37 % 1000 / 1000, 1_736_000_000 + row
    body = f'{{"id":"payment-{row}","score":{score},"time":{moment},"amount":25.0}}'
    head = f"POST /v1/predictions HTTP/1.1\r\nHost: localhost\r\nContent-Length: {len(body)}"
    return f"{head}\r\n\r\n{body}".encode()


async def client(address, requests):
    reader, writer = await asyncio.open_connection(*address.split(":"))
    for data in requests:
        writer.write(data)
        head = await reader.readuntil(b"\r\n\r\n")
        assert head.startswith(b"HTTP/1.1 200"), head
        await reader.readexactly(int(head.partition(b"content-length: ")[2].split()[0]))
    writer.close()


async def rate(live, first):
    requests, start = iter(list(map(request, range(first, first + POSTS)))), time.perf_counter()
    await asyncio.gather(*(client(live.address, requests) for _ in range(CLIENTS)))
    return POSTS / (time.perf_counter() - start)


def main():
    print(f"{machine()}\n")
    with tempfile.TemporaryDirectory() as folder:
        with Live("--state", folder, *OPTIONS) as live, Live(command=("-c", EMPTY)) as empty:
            firsts = range(0, ROUNDS * POSTS, POSTS)
            rates = [[asyncio.run(rate(it, first)) for it in (live, empty)] for first in firsts]
        with Live("--state", folder, *OPTIONS) as live:  # after kill -9
            assert live.report()["overall"]["n"] == ROUNDS * POSTS
    ours, theirs = map(median, zip(*rates, strict=True))
    print_table(
        ["Posts a second", "An empty route", "Ratio", "Target"],
        [(f"{ours:,.0f}", f"{theirs:,.0f}", f"{ours / theirs:.2f}", "0.33")],
    )


if __name__ == "__main__":
    main()
