"""The version of tunnelbench. The wheel takes it from here, so that a checkout knows it too."""

VERSION = "0.1.0"
