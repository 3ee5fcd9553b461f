"""What the apps' views and forms share."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import TypeVar

from django import forms
from django.contrib import messages
from django.core.paginator import Page, Paginator
from django.db.models import Model, QuerySet
from django.forms.renderers import TemplatesSetting
from django.http import HttpRequest, QueryDict

from backend.bench.errors import UserError

PAGE_SIZE = 50

RowT = TypeVar("RowT", bound=Model)


class FormRenderer(TemplatesSetting):
    form_template_name = "forms/form.html"
    field_template_name = "forms/field.html"


def page_of(request: HttpRequest, rows: QuerySet[RowT]) -> Page[RowT]:
    return Paginator(rows, PAGE_SIZE).get_page(request.GET.get("page"))


def posted(request: HttpRequest) -> QueryDict | None:
    """A form's data. An empty POST still binds the form, so that it says what is missing."""
    return request.POST if request.method == "POST" else None


@contextmanager
def refusal_as_message(request: HttpRequest) -> Iterator[None]:
    try:
        yield
    except UserError as error:
        messages.error(request, str(error))


@contextmanager
def refusal_on_form(form: forms.BaseForm) -> Iterator[None]:
    try:
        yield
    except UserError as error:
        form.add_error(None, str(error))
