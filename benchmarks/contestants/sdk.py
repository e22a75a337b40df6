"""The client that every peer talks through: OpenAI's SDK on aiohttp, which its README advises for concurrency."""

from openai import AsyncOpenAI, DefaultAioHttpClient

from ..job import Job


def client_of(job: Job) -> AsyncOpenAI:
    # The usual 5 s to connect would expire while a thousand sessions queue for the CPU.
    return AsyncOpenAI(base_url=job.url, api_key="none", timeout=300, max_retries=0, http_client=DefaultAioHttpClient())
