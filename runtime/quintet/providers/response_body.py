"""Reading the body of a response, within a bound, and unpacked if a gateway has compressed it."""

import zlib
from collections.abc import AsyncGenerator
from contextlib import aclosing
from typing import Any, cast

import httpcore2

from .faults import Fault, FaultKind

# OpenRouter's list of models, the longest, is about one megabyte.
MAX_FETCH_BYTES = 16 << 20
_GZIP_OR_ZLIB = 32 + zlib.MAX_WBITS


async def read_body(response: httpcore2.Response, limit: int) -> bytes:
    """The body, or its first `limit` bytes or so."""
    body = bytearray()
    async with chunks_of(response) as chunks:
        async for chunk in chunks:
            body += chunk
            if len(body) > limit:
                break
    await response.aclose()
    return bytes(body)


def chunks_of(response: httpcore2.Response) -> "aclosing[AsyncGenerator[bytes]]":
    """The body's bytes. No compression is asked for, but some gateways apply it all the same."""
    chunks = aiter(cast("Any", response.stream))
    for name, value in response.headers:
        if name.lower() == b"content-encoding" and value.lower() != b"identity":
            return aclosing(_inflated(chunks, value.decode("latin-1").lower()))
    return aclosing(chunks)


async def _inflated(chunks: AsyncGenerator[bytes], coding: str) -> AsyncGenerator[bytes]:
    if coding not in ("gzip", "x-gzip", "deflate"):
        raise Fault(FaultKind.REFUSED, f"the reply is compressed with {coding}, which was not asked for")
    inflater = zlib.decompressobj(_GZIP_OR_ZLIB)
    async with aclosing(chunks):
        async for chunk in chunks:
            while chunk:
                if inflater.eof:  # A stream may be compressed one event at a time.
                    inflater = zlib.decompressobj(_GZIP_OR_ZLIB)
                try:
                    data = inflater.decompress(chunk, MAX_FETCH_BYTES)
                except zlib.error as error:
                    raise Fault(FaultKind.TRANSIENT, f"the reply's {coding} data is damaged ({error})") from None
                if inflater.unconsumed_tail:
                    raise Fault(FaultKind.REFUSED, f"one read of the reply unpacks to over {MAX_FETCH_BYTES >> 20} MB")
                chunk = inflater.unused_data
                yield data
