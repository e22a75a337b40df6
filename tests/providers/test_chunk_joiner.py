"""h11 is the judge: it must read the same from joined chunks as from the server's own."""

import random
from itertools import pairwise

import h11
import pytest

from quintet.providers.chunk_joiner import ChunkJoiner

CHUNKED = b"HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\n"
LOOKS_CHUNKED = b"1\r\na\r\n1\r\nb\r\n0\r\n\r\n"
HEADS = [
    CHUNKED,
    b"HTTP/1.1 100 Continue\r\n\r\n" + CHUNKED,
    b"HTTP/1.1 200 OK\r\ncontent-length: 17\r\n\r\n",
    b"HTTP/1.1 200 OK\r\nx-transfer-encoding: chunked\r\n\r\n",
    b"HTTP/1.1 200 OK\r\n\r\ntransfer-encoding: chunked\r\n\r\n",
    b"HTTP/1.1 200 OK\n\nx\r\ntransfer-encoding: chunked\r\n\r\n",
]


def read(reads):
    """The body that h11 finds, and how the reply ends."""
    client, body = h11.Connection(h11.CLIENT), b""
    client.send(h11.Request(method="GET", target="/", headers=[("host", "here")]))
    client.send(h11.EndOfMessage())
    try:
        for data in [*reads, b""]:
            client.receive_data(data)
            while (event := client.next_event()) is not h11.NEED_DATA:
                if isinstance(event, h11.EndOfMessage):
                    return body, list(event.headers)
                body += event.data if isinstance(event, h11.Data) else b""
    except h11.RemoteProtocolError:
        return body, "broken"


def reply_of(draw):
    sizes = draw.choices([b"%x", b"%X", b"0%x", b"%x;a=b", b"%x "], [30, 5, 1, 1, 1], k=draw.randrange(12))
    parts = draw.choices([b"a", b"\r\n", b"data: {}\n\n", LOOKS_CHUNKED, b"z" * 300], k=len(sizes))
    chunks = b"".join(size % len(part) + b"\r\n%b\r\n" % part for size, part in zip(sizes, parts, strict=True))
    head = draw.choice([CHUNKED, draw.choice(HEADS)])
    reply = bytearray(head + chunks + draw.choice([b"0\r\n\r\n", b"0\r\na: b\r\n\r\n", b""]))
    if draw.random() < 0.3:
        reply[draw.randrange(len(reply))] = draw.choice(b"01f\r\n x")
    return bytes(reply)


@pytest.mark.parametrize("seed", range(4))
def test_any_reply_cut_anywhere_reads_the_same_when_joined(seed):
    draw = random.Random(seed)
    for _ in range(500):
        reply = reply_of(draw)
        cuts = sorted({0, len(reply), *draw.choices(range(len(reply)), k=draw.randrange(6))})
        reads = [reply[start:end] for start, end in pairwise(cuts)]
        assert read(map(ChunkJoiner().join, reads)) == read(reads), reads


def test_whole_chunks_are_joined_on_both_sides_of_one_that_is_cut():
    reads = [CHUNKED + b"1\r\na\r\n1\r\nb\r\n3\r\nc", b"d", b"e\r\n1\r\nf\r\n1\r\ng\r\n0\r\n\r\n"]
    joined = [CHUNKED + b"2\r\nab\r\n3\r\nc", b"d", b"e\r\n2\r\nfg\r\n0\r\n\r\n"]
    assert list(map(ChunkJoiner().join, reads)) == joined
