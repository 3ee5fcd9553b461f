from backend.health.models.checks import Check, Port, Problem

__all__ = ["Check", "Port", "Problem"]
