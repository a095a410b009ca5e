"""The sheets of an xlsx workbook."""

import io
import re
import zipfile
import zlib

from python_calamine import CalamineError, CalamineSheet, CalamineWorkbook, SheetTypeEnum, SheetVisibleEnum

from raygleason.labels.cells import Grid, as_text, check_size
from raygleason.messages.errors import InputError

_CELL = re.compile(rb"(<(?:\w+:)?c [^<>]*)(?<!/)>(?:[^<]++|<(?!/?(?:\w+:)?c\b))*+</(?:\w+:)?c>")
_VALUE = re.compile(rb"<(?:\w+:)?[vt]\b[^<>]*>(<!\[CDATA|[^<]*)")
_FILLED_CELL = re.compile(rb'<(?:\w+:)?c [^<>]*?\br="([A-Z]{1,3})(\d{1,9})"[^<>]*(?<!/)>')
_SHARED_TEXT = re.compile(rb"<(?:\w+:)?si\b")
_SHARED_TEXT_USE = re.compile(rb't="s"[^<>]*>\s*<(?:\w+:)?v>(\d{1,9})<')


def read_workbook(content: bytes, sheet: str | None) -> dict[str, Grid]:
    """The named sheet, or else every visible one."""
    try:
        book = CalamineWorkbook.from_filelike(_without_blank_cells(zipfile.ZipFile(io.BytesIO(content))))
        sheets = [each for each in book.sheets_metadata if each.typ == SheetTypeEnum.WorkSheet]
        if sheet is None:
            names = [each.name for each in sheets if each.visible == SheetVisibleEnum.Visible]
        else:
            names = [each.name for each in sheets if as_text(each.name).casefold() == as_text(sheet).casefold()]
        if not names:
            raise InputError(f"set labels.sheet to one of its sheets: {', '.join(repr(s.name) for s in sheets)}.")
        return {name: _grid(book.get_sheet_by_name(name, load_merged_cells=True)) for name in names}
    except (CalamineError, zipfile.BadZipFile, zlib.error, EOFError, RuntimeError) as error:
        raise InputError(f"the workbook is damaged ({error}). Save or copy it again.") from error


def _without_blank_cells(archive: zipfile.ZipFile) -> io.BytesIO:
    """The reader allocates the rectangle up to the last cell, be it a stray space, and copies shared text to each."""
    if "xl/workbook.xml" not in archive.namelist():
        raise InputError("this is an archive or a workbook of another kind than xlsx. Save the table as xlsx or CSV.")
    check_size(unpacked_bytes=sum(part.file_size for part in archive.infolist()))
    parts = {name: archive.read(name) for name in archive.namelist()}
    shared = dict(enumerate(_SHARED_TEXT.split(parts.get("xl/sharedStrings.xml", b""))[1:]))
    blank = {index for index, xml in shared.items() if _is_blank(xml)}

    def emptied(cell: re.Match[bytes]) -> bytes:
        use = _SHARED_TEXT_USE.search(cell[0])
        return cell[1] + b"/>" if (int(use[1]) in blank if use else _is_blank(cell[0])) else cell[0]

    cells = text = 0
    with zipfile.ZipFile(file := io.BytesIO(), "w") as copy:
        for name, xml in parts.items():
            if name.endswith(".xml"):
                xml = _CELL.sub(emptied, xml)
                places = _FILLED_CELL.findall(xml)
                height = max((int(row) for _, row in places), default=0)
                cells += height * max(map(_column_number, {letters for letters, _ in places}), default=0)
                text += sum(len(shared.get(int(index), b"")) for index in _SHARED_TEXT_USE.findall(xml))
                check_size(height, cells, text)
            copy.writestr(name, xml)
    file.seek(0)
    return file


def _is_blank(xml: bytes) -> bool:
    return not any(as_text(text) for text in _VALUE.findall(xml))


def _column_number(letters: bytes) -> int:
    return sum((letter - ord("A") + 1) * 26**place for place, letter in enumerate(reversed(letters)))


def _grid(sheet: CalamineSheet) -> Grid:
    check_size(sheet.height, sheet.height * sheet.width)
    grid = [[as_text(value) for value in row] for row in sheet.to_python(skip_empty_area=False)]
    # A cell merged downwards, such as a patient beside his slides, holds for each of its rows.
    for (top, left), (bottom, _) in sheet.merged_cell_ranges or []:
        for row in grid[top + 1 : bottom + 1]:
            if left < len(row):
                row[left] = grid[top][left]
    return grid
