"""Every route that the site has, whoever wrote it, and the callers who try them."""

import re
from contextlib import contextmanager
from functools import cache
from typing import NamedTuple

from django.db import connection, transaction
from django.test import Client
from django.urls import URLResolver, get_resolver

from backend.accounts.tokens import issue_token
from backend.config.api import api
from tests.support.records import make_user
from tests.support.routes import API_AUDIENCES, AUDIENCES, FOREIGN_AUDIENCES, url_of

METHODS = ["GET", "HEAD", "OPTIONS", "POST", "PUT", "PATCH", "DELETE"]
_ROLES = {
    "contributor": {"is_lab_member": False},
    "member": {},
    "moderator": {"is_lab_member": False, "is_moderator": True},
    "operator": {"is_operator": True},
    "superuser": {"is_operator": True, "is_staff": True, "is_superuser": True},
}
_DECLARED = [
    (prefix + name, audience)
    for prefix, table in (("", AUDIENCES), ("", FOREIGN_AUDIENCES), ("api:", API_AUDIENCES))
    for audience, names in table.items()
    for name in names.split()
]
RULES = dict(_DECLARED)
assert len(RULES) == len(_DECLARED), "A route is declared twice."


class Route(NamedTuple):
    name: str
    """Its pattern, if it has no name."""
    pattern: str
    method: str | None
    """Of an API operation. Any other route gets all methods."""

    @property
    def audience(self):
        return "staff" if self.name.startswith("admin:") else RULES.get(self.name)

    def url(self, lab):
        if self.name.startswith("admin:") or self.name == self.pattern:
            return "/" + re.sub(
                r"\^?\(\?P<\w+>(\w*)[^)]*\)|<[^>]+>", lambda m: m[1] or "1", self.pattern
            ).rstrip("$")
        return url_of(self.name, lab)


@cache
def operations():
    paths = api.get_openapi_schema()["paths"].values()
    return {each["operationId"]: method.upper() for path in paths for method, each in path.items()}


def all_routes():
    methods = {f"api:{name}": method for name, method in operations().items()}

    def below(resolver, prefix, namespace):
        for each in resolver.url_patterns:
            pattern = prefix + str(each.pattern)
            if isinstance(each, URLResolver):
                yield from below(each, pattern, f"{each.namespace}:" if each.namespace else namespace)
            else:
                name = namespace + (each.name or pattern)
                yield Route(name, pattern, methods.get(name))

    return list(below(get_resolver(), "", ""))


def user_in(role):
    return None if role == "stranger" else make_user(**_ROLES[role])


def by_session(user, **options):
    client = Client(**options)
    if user:
        client.force_login(user)
    return client


def by_token(user, *scopes, **options):
    """Whatever the role allows, as a token is that was made before its owner lost a role."""
    token, secret = issue_token(user, "walk")
    token.scopes = scopes or token.scopes
    token.save()
    return Client(headers={"Authorization": f"Bearer {secret}"}, **options)


@contextmanager
def undone():
    """So that all routes share one set of rows. Gives the statements that wrote."""
    writes = []

    def note(execute, sql, *arguments):
        if re.match("INSERT|UPDATE|DELETE", sql):
            writes.append(sql)
        return execute(sql, *arguments)

    with transaction.atomic():
        with connection.execute_wrapper(note):
            yield writes
        transaction.set_rollback(True)
