"""How far a fault reaches."""

from backend.bench.errors import UserError


class StepFailed(UserError):
    """A command failed. That ends a trial or a case, and the run goes on. The message may become public."""


class DeviceError(UserError):
    """A device cannot be used any further, which ends the run. The message may hold its address."""


class Unreachable(DeviceError):
    """No connection, or it dropped. Trying again may help."""
