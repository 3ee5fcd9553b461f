"""Shows what the virtual lab is doing, in the terminal and on the site."""

import logging

from django.db import InterfaceError, OperationalError, connection

from backend.inventory.models import VirtualLabStatus
from backend.inventory.virtual_lab import announce

State = VirtualLabStatus.State

logger = logging.getLogger(__name__)


class StatusBoard:
    """Outlasts a restart of the database, which is no reason to stop a build or the guests."""

    def __init__(self) -> None:
        self._status = (State.STOPPED, "", 0)
        self._is_stored = False

    def show(self, state: VirtualLabStatus.State, message: str, percent: int) -> None:
        if message != self._status[1]:
            print(" ".join(message.split()), flush=True)
        if (state, message, percent) != self._status:
            self._status, self._is_stored = (state, message, percent), False
        self.keep_up()

    def keep_up(self) -> None:
        """Announce the status again if the connection that vouched for it has gone."""
        if self._is_stored and connection.is_usable():
            return
        try:
            if connection.connection and not connection.is_usable():
                connection.close()
            announce(*self._status)
            self._is_stored = True
        except (OperationalError, InterfaceError) as error:
            logger.warning("The lab's status could not be stored: %s", error)
            self._is_stored = False
            connection.close()
