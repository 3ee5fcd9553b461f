"""Benchmarks print figures beside their aims. They fail only if a measurement could not be made."""

import pytest


@pytest.fixture
def show(capsys):
    def show(text):
        with capsys.disabled():
            print(f"\n  {text}", end="")

    return show
