from backend.health.models.checks import Check, Port, Problem
from backend.health.models.recovery import Plug, RebootPermission, Recovery, RecoveryStep

__all__ = ["Check", "Plug", "Port", "Problem", "RebootPermission", "Recovery", "RecoveryStep"]
