"""How far a fault reaches."""

from backend.bench.errors import UserError


class StepFailed(UserError):
    """A command failed. That ends a trial or a case, and the run goes on. The message may become public."""


class DeviceError(UserError):
    """A device cannot be used any further, which ends the run. The message may hold its address."""


class Unreachable(DeviceError):
    """No connection, or it dropped. Trying again may help."""


class Dropped(Unreachable):
    """The connection broke while a script was under way, which may have run all the same."""


class Hung(DeviceError, TimeoutError):
    """A script did not end in time, and may still be running. A caller that expects it catches TimeoutError."""


class HostKeyChanged(DeviceError):
    """The server offers another key than the pinned one."""


class KeyRefused(DeviceError):
    """The server is the pinned one, and does not let the key in."""

    def __init__(self, message: str, name: str) -> None:
        super().__init__(message)
        self.name = name


class FlashInProgress(DeviceError):
    """An earlier run started a flash, and the device has not rebooted yet. It was left alone."""


class PathRefuted(StepFailed):
    """The counters, or the running tunnel, contradict what the result would say."""


class ImpossibleFigures(StepFailed):
    def __init__(self) -> None:
        super().__init__("The devices reported figures that cannot be true. Check their iperf and ping.")


class BlackHole(StepFailed):
    """Packets above some size vanish, and nothing tells their sender."""

    def __init__(self, working_mtu: int, tried_bytes: int, *, is_tunnelled: bool) -> None:
        super().__init__(
            f"MTU black hole: packets of {tried_bytes} bytes vanish, and nothing tells their sender. An MTU of "
            f"{working_mtu} works. Set {'tunnel_mtu' if is_tunnelled else 'link_mtu'} to that in the plan, or "
            "raise the MTU of the hop that drops them."
        )
        self.working_mtu = working_mtu
