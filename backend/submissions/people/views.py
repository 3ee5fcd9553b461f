from allauth.account.decorators import reauthentication_required
from django.contrib import messages
from django.contrib.auth import logout
from django.http import Http404, HttpRequest, HttpResponse, StreamingHttpResponse
from django.shortcuts import get_object_or_404, redirect, render
from django.views.decorators.cache import never_cache
from django.views.decorators.http import require_safe

from backend.accounts.access import MemberRequest, contributors_only
from backend.accounts.models import User
from backend.common.pages import posted, refusal_as_message
from backend.results.listing import Listing, page_of_results
from backend.submissions.forms import DeletionForm
from backend.submissions.models import Submission
from backend.submissions.people.services import delete_account, refuse_last_operator, zipped_data


@require_safe
def profile(request: HttpRequest, username: str) -> HttpResponse:
    # PostgreSQL refuses to search for a NUL.
    if not username.isprintable():
        raise Http404
    person = get_object_or_404(User, username=username)
    page = page_of_results(request, Listing({"submitter_id": person.pk}))
    return render(request, "people/profile.html", {"person": person, "page": page})


@contributors_only
@require_safe
def account(request: MemberRequest) -> HttpResponse:
    return render(request, "people/account.html")


@contributors_only
@require_safe
@never_cache
def account_export(request: MemberRequest) -> StreamingHttpResponse:
    headers = {"Content-Disposition": 'attachment; filename="tunnelbench-data.zip"'}
    return StreamingHttpResponse(zipped_data(request.user), content_type="application/zip", headers=headers)


@contributors_only
@reauthentication_required(allow_get=True)  # type: ignore[untyped-decorator]
def account_delete(request: MemberRequest) -> HttpResponse:
    form = DeletionForm(posted(request))
    if not request.user.submissions.filter(state=Submission.State.PUBLISHED).exists():
        del form.fields["results"]
    with refusal_as_message(request):
        refuse_last_operator(request.user)
        if not form.is_valid():
            return render(request, "people/delete.html", {"form": form})
        delete_account(request.user, withdraw_results=form.cleaned_data.get("results") != "leave")
        logout(request)
        messages.success(request, "Your account is deleted.")
        return redirect("home")
    return redirect("account")
