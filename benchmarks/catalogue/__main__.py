"""Fetches or exports models into the cache and prints their paths. Without names, lists the catalogue."""

import argparse

from benchmarks.catalogue import MODELS


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.catalogue", description=__doc__)
    parser.add_argument("names", nargs="*", metavar="NAME")
    names = parser.parse_args().names
    if unknown := [name for name in names if name not in MODELS]:
        parser.error(f"no model is called {', '.join(unknown)}; there are {', '.join(MODELS)}")
    for name in names:
        print(MODELS[name].path())
    if not names:
        for model in MODELS.values():
            print(f"{model.name:18}{' x '.join(model.axes):28}{model.description}")


main()
