"""Serves embeddings with Ray Serve: POST {"text": "..."} to http://127.0.0.1:8000/."""

import argparse
import asyncio
from pathlib import Path

from encoder import Encoder
from ray import serve
from starlette.requests import Request
from starlette.responses import JSONResponse


class Embeddings:
    def __init__(self, model: str, tokenizer: str) -> None:
        self._encoder = Encoder(model, tokenizer)

    async def __call__(self, request: Request) -> JSONResponse:
        try:
            text = (await request.json())["text"]
        except (ValueError, KeyError, TypeError):
            text = None
        if not isinstance(text, str):
            return JSONResponse({"error": 'send {"text": "..."}'}, status_code=400)
        return JSONResponse({"embedding": await self._embed(text)})

    @serve.batch(max_batch_size=16, batch_wait_timeout_s=0.002)  # type: ignore[untyped-decorator]
    async def _embed(self, texts: list[str]) -> list[list[float]]:
        # A run releases the GIL, so the replica goes on taking requests meanwhile.
        return [vector.tolist() for vector in await asyncio.to_thread(self._encoder.embed, texts)]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    for name in ("model", "tokenizer"):
        parser.add_argument(name, type=lambda path: str(Path(path).absolute()))
    parser.add_argument("--replicas", type=int, default=1)
    arguments = parser.parse_args()

    deployment = serve.deployment(Embeddings, num_replicas=arguments.replicas, max_ongoing_requests=32)
    serve.run(deployment.bind(arguments.model, arguments.tokenizer), blocking=True)


if __name__ == "__main__":
    main()
