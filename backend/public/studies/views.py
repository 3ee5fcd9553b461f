from django.http import Http404, HttpRequest, HttpResponse


def study_list(request: HttpRequest) -> HttpResponse:
    raise Http404


def study_detail(request: HttpRequest, slug: str) -> HttpResponse:
    raise Http404
