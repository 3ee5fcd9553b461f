"""A table to fill in."""

import io
from typing import Literal

EXAMPLE = "EXAMPLE"
"""A row that holds it is no result. It stands by the model and by the figure, so both must be replaced."""

_CSV = (
    "Model,SoC,Firmware,Tunnel,Cipher,Topology,Virtual,Traffic,Direction,Streams,"
    "Payload (bytes),Throughput (Mbit/s),Measured by,Medium,Date,Note\r\n"
    f"{EXAMPLE} Acme R1 v2,MT7621A,OpenWrt 24.10.0,wireguard,,forwarding,no,tcp,upload,1,"
    f"full,123.4 ({EXAMPLE}),receiver,wire,2025-03-31,\r\n"
    f"{EXAMPLE} Acme R1 v2,MT7621A,OpenWrt 24.10.0,openvpn,aes-256-gcm,endpoint,no,tcp,download,4,"
    f"full,12.3 ({EXAMPLE}),receiver,wire,2025-03-31,\r\n"
)
_HEADER, *_ROWS = (line.split(",") for line in _CSV.splitlines())


def template(kind: Literal["csv", "xlsx", "md"]) -> bytes:
    if kind == "xlsx":
        return _workbook()
    if kind == "md":
        rows = [_HEADER, ["---"] * len(_HEADER), *_ROWS]
        return "".join(f"| {' | '.join(row)} |\n" for row in rows).encode()
    return _CSV.encode()


def _workbook() -> bytes:
    import openpyxl
    from openpyxl.styles import Font
    from openpyxl.utils import get_column_letter

    book = openpyxl.Workbook()
    sheet = book.worksheets[0]
    sheet.title, sheet.freeze_panes = "Results", "A2"
    for row in (_HEADER, *_ROWS):
        sheet.append(row)
    for number, (cell, *examples) in enumerate(sheet.iter_cols(), start=1):
        cell.font = Font(bold=True)
        width = max(len(str(each.value)) for each in (cell, *examples))
        sheet.column_dimensions[get_column_letter(number)].width = width + 3
    file = io.BytesIO()
    book.save(file)
    return file.getvalue()
