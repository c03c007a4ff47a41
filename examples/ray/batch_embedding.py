"""Embeds each line of a text file with Ray Data, and writes the vectors as Parquet."""

import argparse
from pathlib import Path
from typing import Any

import ray
from encoder import Encoder


class EmbedBatch(Encoder):
    def __call__(self, batch: dict[str, Any]) -> dict[str, Any]:
        return batch | {"embedding": self.embed(batch["text"])}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    for name in ("model", "tokenizer", "texts", "output"):
        parser.add_argument(name, type=lambda path: str(Path(path).absolute()))
    parser.add_argument("--workers", type=int, default=1)
    arguments = parser.parse_args()

    ray.data.read_text(arguments.texts).map_batches(
        EmbedBatch,
        fn_constructor_args=(arguments.model, arguments.tokenizer),
        batch_size=32,
        num_cpus=1,
        compute=ray.data.ActorPoolStrategy(size=arguments.workers),
    ).write_parquet(arguments.output)


if __name__ == "__main__":
    main()
