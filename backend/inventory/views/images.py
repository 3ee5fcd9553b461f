from django.conf import settings
from django.contrib import messages
from django.http import HttpResponse
from django.shortcuts import get_object_or_404, redirect, render
from django.urls import reverse
from django.views.decorators.csrf import csrf_exempt, csrf_protect
from django.views.decorators.http import require_safe

from backend.accounts import audit
from backend.accounts.access import MemberRequest, members_only, operators_only
from backend.common.pages import page_of, posted, refusal_as_message, refusal_on_form
from backend.inventory.forms.images import UploadForm, upload_limit_bytes
from backend.inventory.models import Image
from backend.inventory.services import images


@members_only
@require_safe
def image_list(request: MemberRequest) -> HttpResponse:
    page = page_of(request, Image.objects.filter(is_kept=True).defer("packages"))
    reasons = images.protected()
    context = {
        "page": page,
        "rows": [(image, reasons.get(image.pk)) for image in page],
        "kept_mb": round(images.kept_bytes() / images.MB),
        "budget_mb": settings.IMAGE_BUDGET_MB,
    }
    return render(request, "inventory/image_list.html", context)


# The CSRF check reads the whole body, so it comes after those of the role and the size.
@csrf_exempt
@operators_only
def image_add(request: MemberRequest) -> HttpResponse:
    length = request.META.get("CONTENT_LENGTH", "")
    if length.isdecimal() and int(length) > upload_limit_bytes():
        return _upload_page(request, UploadForm(), is_too_large=True)
    return _upload(request)


@operators_only
def image_delete(request: MemberRequest, pk: int) -> HttpResponse:
    image = get_object_or_404(Image, pk=pk)
    if request.method != "POST":
        note = "Its results stay. Upstream deletes old snapshots, so this may be the last copy."
        context = {"name": str(image), "note": note, "back": reverse("images")}
        return render(request, "parts/delete.html", context)
    with refusal_as_message(request):
        images.delete(image)
        audit.record(request.user, "deleted", image)
        messages.success(request, f"Deleted {image}.")
    return redirect("images")


@csrf_protect
def _upload(request: MemberRequest) -> HttpResponse:
    form = UploadForm(posted(request), request.FILES or None)
    if form.is_valid():
        with refusal_on_form(form):
            image = form.keep(request.user)
            messages.success(request, f"Kept {image}, with the SHA-256 `{image.sha256}`.")
            return redirect("images")
    return _upload_page(request, form)


def _upload_page(request: MemberRequest, form: UploadForm, *, is_too_large: bool = False) -> HttpResponse:
    context = {"form": form, "is_too_large": is_too_large, "limit_mb": upload_limit_bytes() // images.MB}
    return render(request, "inventory/image_form.html", context, status=413 if is_too_large else 200)
