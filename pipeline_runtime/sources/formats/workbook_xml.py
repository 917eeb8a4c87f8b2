"""What calamine leaves out of an .xlsx sheet: zeros that a format shows, and uncalculated formulas.

A sheet's XML is parsed only if its bytes show that it may have either.
"""

import io
import posixpath
import re
import zipfile
from collections.abc import Iterator
from dataclasses import dataclass, field
from xml.etree import ElementTree

Place = tuple[int, int]  # a row and a column, from 0

_WORKBOOK = "xl/workbook.xml"
_STYLES = "xl/styles.xml"
_RELATIONS = "xl/_rels/workbook.xml.rels"
_TO_RECALCULATE = re.compile(rb"""fullCalcOnLoad=["'](?:1|true)""")
_FORMULA = re.compile(rb"<(?:\w+:)?f[ >/]")
_NO_RESULT = re.compile(rb"(?:</(?:\w+:)?f>|<(?:\w+:)?f\b[^<>]*/>)(?!\s*<(?:\w+:)?v>[^<])")
# A format of codes, such as 00000, 000-00-0000 or "ID"0000, is zeros and text.
_TOKEN = re.compile(r'"([^"]*)"|\\(.)|([-() /+])|(0)')
_CODE_FORMAT = re.compile(rf"(?:{_TOKEN.pattern})+")


def column_number(letters: str) -> int:
    """A is 1."""
    return sum((ord(letter) - 64) * 26**at for at, letter in enumerate(reversed(letters)))


def shown(number: int, code_format: str) -> str:
    """Digits fill the format's zeros from the right, and the first zero takes all that are left."""
    tokens = _TOKEN.findall(code_format)
    count = sum(bool(token[-1]) for token in tokens)
    digits = str(number).zfill(count)
    spare = len(digits) - count + 1
    parts = iter([digits[:spare], *digits[spare:]])
    return "".join(next(parts) if token[-1] else "".join(token) for token in tokens)


@dataclass
class Details:
    code_formats: dict[Place, str] = field(default_factory=dict)
    uncalculated: set[Place] = field(default_factory=set)


def _sheet_part(archive: zipfile.ZipFile, name: str) -> str:
    sheets = ElementTree.fromstring(archive.read(_WORKBOOK)).iterfind(".//{*}sheet")
    keys = next(sheet.attrib for sheet in sheets if sheet.get("name") == name)
    link = next(value for key, value in keys.items() if key.endswith("}id"))
    relations = ElementTree.fromstring(archive.read(_RELATIONS))
    target = next(each.attrib["Target"] for each in relations if each.get("Id") == link)
    return posixpath.normpath(posixpath.join("/xl", target))[1:]


def _code_styles(archive: zipfile.ZipFile) -> dict[str, str]:
    """The formats that pad with zeros, by the number of the style."""
    if _STYLES not in archive.namelist():
        return {}
    styles = ElementTree.fromstring(archive.read(_STYLES))
    written = {
        each.get("numFmtId"): re.sub(r"^\[\$-\w+\]|;@$", "", each.get("formatCode", ""))
        for each in styles.iterfind("{*}numFmts/{*}numFmt")
    }
    formats = (
        written.get(each.get("numFmtId"), "") for each in styles.iterfind("{*}cellXfs/{*}xf")
    )
    return {
        str(number): each
        for number, each in enumerate(formats)
        if _CODE_FORMAT.fullmatch(each) and sum(bool(t[-1]) for t in _TOKEN.findall(each)) > 1
    }


def _cells(sheet: bytes) -> Iterator[tuple[Place, ElementTree.Element]]:
    """A row or a cell that does not give its place follows the last."""
    row = 0
    for _, element in ElementTree.iterparse(io.BytesIO(sheet)):
        if element.tag.endswith("}row"):
            row, column = int(element.get("r", row + 1)), 0
            for cell in element.iterfind("{*}c"):
                column = column_number(cell.get("r", "").rstrip("0123456789")) or column + 1
                yield (row - 1, column - 1), cell
            element.clear()


def details(data: bytes, sheet_name: str) -> Details:
    """Nothing is known of a workbook in another format."""
    found = Details()
    if not zipfile.is_zipfile(io.BytesIO(data)):
        return found
    archive = zipfile.ZipFile(io.BytesIO(data))
    if _WORKBOOK not in archive.namelist():
        return found
    sheet, styles = archive.read(_sheet_part(archive, sheet_name)), _code_styles(archive)
    # A program that can't calculate saves 0 for each formula, and asks for a recalculation.
    has_placeholders = _TO_RECALCULATE.search(archive.read(_WORKBOOK)) and _FORMULA.search(sheet)
    if not (styles or has_placeholders or _NO_RESULT.search(sheet)):
        return found
    zeros, calculated_columns = set(), set()
    for place, cell in _cells(sheet):
        if style := styles.get(cell.get("s", "0")):
            found.code_formats[place] = style
        if cell.find("{*}f") is None:
            continue
        result = cell.findtext("{*}v")
        if not result and cell.get("t") not in ("str", "inlineStr"):
            found.uncalculated.add(place)
        elif has_placeholders and result == "0":
            zeros.add(place)
        else:
            calculated_columns.add(place[1])
    found.uncalculated |= {place for place in zeros if place[1] not in calculated_columns}
    return found
