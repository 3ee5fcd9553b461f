"""A real SMTP server on loopback, which a test switches on and off."""

import email
import email.policy
import socket
from contextlib import contextmanager

from aiosmtpd.controller import Controller


class MailServer:
    def __init__(self):
        with socket.socket() as probe:
            probe.bind(("127.0.0.1", 0))
            self.port = probe.getsockname()[1]
        self.url = f"smtp://127.0.0.1:{self.port}"
        self.received = []
        self.answers = {}
        """To an address or a subject, in place of taking the mail."""

    def use(self, settings):
        settings.EMAIL_URL, settings.EMAIL_HOST, settings.EMAIL_PORT = self.url, "127.0.0.1", self.port
        settings.EMAIL_BACKEND = "django.core.mail.backends.smtp.EmailBackend"
        return self

    @contextmanager
    def up(self):
        controller = Controller(self, "127.0.0.1", self.port, ready_timeout=60, server_hostname="localhost")
        controller.start()
        try:
            yield
        finally:
            controller.stop()

    @property
    def subjects(self):
        return [each["Subject"].removeprefix("[tunnelbench] ") for each in self.received]

    async def handle_RCPT(self, server, session, envelope, address, options):
        if address not in self.answers:
            envelope.rcpt_tos.append(address)
        return self.answers.get(address, "250 OK")

    async def handle_DATA(self, server, session, envelope):
        message = email.message_from_bytes(envelope.content, policy=email.policy.default)
        if message["Subject"] not in self.answers:
            self.received.append(message)
        return self.answers.get(message["Subject"], "250 OK")
