import tempfile
from pathlib import Path
from typing import Any

from django import forms
from django.conf import settings

from backend.accounts import audit
from backend.accounts.models import User
from backend.bench.errors import UserError
from backend.bench.openwrt.profiles import is_generic
from backend.inventory.models import Image
from backend.inventory.services import images

LARGEST_UPLOAD_MB = 512
_ASKED = ("version", "revision", "target")


def upload_limit_bytes() -> int:
    return int(min(LARGEST_UPLOAD_MB, settings.IMAGE_BUDGET_MB) * images.MB)


class ImageChoice(forms.ModelChoiceField[Image]):
    def __init__(self, **options: Any) -> None:
        super().__init__(Image.objects.filter(is_kept=True).defer("packages"), **options)
        self.error_messages["invalid_choice"] = "That image is no longer kept. Choose another."

    def label_from_instance(self, obj: Image) -> str:
        return f"{obj}, {obj.profile or obj.target}, {obj.sha256[:8]}"


class DeviceImageForm(forms.Form):
    image = ImageChoice(empty_label="Choose an image")


class UploadForm(forms.Form):
    file = forms.FileField(
        label="Sysupgrade image", max_length=200, help_text="As it was built: do not unpack it."
    )
    note = forms.CharField(max_length=200, required=False, help_text="Optional, such as the patch it tests.")
    sha256 = forms.RegexField(
        r"\A[0-9a-fA-F]{64}(\s|\Z)",
        label="Expected SHA-256",
        required=False,
        strip=True,
        help_text="Optional. A file with another one is refused.",
        error_messages={"invalid": "A SHA-256 has 64 hexadecimal digits, as sha256sum prints them."},
    )
    version = forms.CharField(max_length=200, required=False, help_text="Such as 24.10.1 or SNAPSHOT.")
    revision = forms.CharField(
        max_length=200,
        required=False,
        help_text="From the build's `version.buildinfo`. A flash counts only if the router then reports it.",
    )
    target = forms.CharField(max_length=200, required=False, help_text="Such as x86/64.")
    board_names = forms.CharField(
        label="Boards",
        max_length=2000,
        required=False,
        help_text="As in `/tmp/sysinfo/board_name`, with spaces between them. None for x86 or armsr.",
    )

    def keep(self, user: User) -> Image:
        """Raises UserError. What the file says of itself counts over what was typed."""
        values = self.cleaned_data
        with tempfile.TemporaryDirectory(dir=images.incoming_folder()) as folder:
            path = Path(folder) / "upload"
            with path.open("wb") as file:
                file.writelines(values["file"].chunks())
            said = images.metadata_of(path)
            fields = {name: getattr(said, name) or values[name] for name in _ASKED}
            if missing := [name for name in _ASKED if not fields[name]]:
                raise UserError(
                    f"The file does not give its {', '.join(missing)}. If you are sure that it is a "
                    "sysupgrade image, fill that in below and choose the file again."
                )
            board_names = list(said.board_names) or values["board_names"].split()
            if not board_names and not is_generic(fields["target"]):
                raise UserError(
                    f"The file names no board, and one image does not serve every board of {fields['target']}. "
                    "Fill in its boards below and choose the file again."
                )
            if values["sha256"]:
                fields["sha256"] = values["sha256"][:64].lower()
            image = images.keep(
                path,
                source=Image.Source.UPLOAD,
                file_name=values["file"].name,
                board_names=board_names,
                note=values["note"],
                uploaded_by=user,
                **fields,
            )
        audit.record(user, "uploaded", image)
        return image
