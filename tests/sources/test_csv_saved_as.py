"""CSV as people save it."""

import codecs
import unicodedata

import pytest

from pipeline_runtime.errors import DataError

COLUMNS = {"city": "string", "unit_price": "float", "count": "int"}
HEADER, BODY = "city,unit_price,count\n", 'Zürich,1234.5,3\n"Paris, TX",0.25,\nKöln,7,1200\n'
CLEAN = HEADER + BODY
ROWS = [
    {"city": "Zürich", "unit_price": 1234.5, "count": 3},
    {"city": "Paris, TX", "unit_price": 0.25, "count": None},
    {"city": "Köln", "unit_price": 7.0, "count": 1200},
]


def separated(mark):
    return CLEAN.replace(", ", "\0").replace(",", mark).replace("\0", ", ")


SAVED_AS = {
    "crlf": CLEAN.replace("\n", "\r\n"),
    "cr": CLEAN.replace("\n", "\r"),
    "doubled cr": CLEAN.replace("\n", "\r\r\n"),
    "no last line end": CLEAN.rstrip(),
    "end-of-file mark": CLEAN + "\x1a",
    "utf-8 mark": codecs.BOM_UTF8 + CLEAN.encode(),
    "utf-16": separated("\t").encode("utf-16"),
    "utf-16, big end first": codecs.BOM_UTF16_BE + CLEAN.encode("utf-16-be"),
    "utf-32": CLEAN.encode("utf-32"),
    "loose accents": unicodedata.normalize("NFD", CLEAN),
    "semicolons": separated(";"),
    "pipes": separated("|"),
    "sep line": "sep=;\n" + separated(";"),
    "padded": separated(" , "),
    "decimal commas": separated(";").replace("1234.5", "1.234,5").replace("0.25", "0,25"),
    "quoted decimal commas": CLEAN.replace("1234.5", '"1234,5"').replace("0.25", '"0,25"'),
    "thousands": CLEAN.replace("1234.5", '"1,234.5"').replace("1200", '"1,200"'),
    "titles": 'Prices by "city\ncity,2024\n\n,,\n' + CLEAN,
    "blank rows": CLEAN.replace("\nK", '\n\n  \n,,\n"","",""\nK') + ",,\n\n",
    "header spelling": "City , Unit Price,COUNT\n" + BODY,
    "repeated headers": CLEAN.replace("\nK", f"\n{HEADER}\ufeff{HEADER}K"),
    "trailing delimiters": CLEAN.replace("\n", ",\n"),
    "trailing delimiter in the header": HEADER.replace("\n", ",\n") + BODY,
    "trailing delimiters in the rows": HEADER + BODY.replace("\n", ",,\n"),
    "reordered": 'x,count,city,unit_price\n,3,Zürich,1234.5\n,,"Paris, TX",.25\n1,1200,Köln,7',
}


@pytest.mark.parametrize("piece_bytes", [9, 1 << 20])
@pytest.mark.parametrize("form", SAVED_AS)
def test_gives_the_clean_files_rows(read_text, form, piece_bytes):
    result = read_text(SAVED_AS[form], COLUMNS, piece_bytes=piece_bytes)
    assert (result.rows, result.rejects) == (ROWS, [])


def test_lines_count_titles_and_blank_rows(read_text):
    result = read_text("Title\n\n" + HEADER + "a,1,1\n\nb,2\nc,x,3\nd,4,4,4\ne,5,5\n", COLUMNS)
    assert result.lines == [4, 9]
    assert [(r["file"], r["line"], r["column"]) for r in result.rejects] == [
        ("data.csv", 6, None),
        ("data.csv", 7, "unit_price"),
        ("data.csv", 8, None),
    ]
    assert result.reasons[6] == "the row has 2 cells, not 3"


def test_lines_stay_right_through_a_large_untidy_block(read_text):
    result = read_text(HEADER + '"a\nb",1,1\r\n\r\nshort\r\n' * 60_000, COLUMNS)
    assert result.lines == list(range(2, 240_000, 4))
    assert list(result.reasons) == list(range(5, 240_002, 4))


@pytest.mark.parametrize("piece_bytes", [9, 1 << 20])
def test_rows_above_the_header_are_rejected_and_counted(read_text, piece_bytes):
    result = read_text("Title\nOslo,1,2\n" + CLEAN, COLUMNS, piece_bytes=piece_bytes)
    assert (result.rows, [each["line"] for each in result.rejects]) == (ROWS, [2])
    assert "above the header" in result.reasons[2]


def test_a_repeated_header_is_dropped_when_every_column_is_text(read_text):
    assert read_text("a,b\nx,y\na,b\na,c\n", {"a": "string", "b": "string"}).lines == [2, 4]


def test_a_repeated_header_in_another_order_is_refused(read_text):
    with pytest.raises(DataError, match=r"line 5: .*another order"):
        read_text(CLEAN + "city,count,unit_price\nOslo,1,2\n", COLUMNS)


@pytest.mark.parametrize("piece_bytes", [9, 1 << 20])
def test_a_last_row_of_totals_is_rejected(read_text, piece_bytes):
    result = read_text(HEADER + "Total,1,1\n" * 4 + "Total,4,4\n", COLUMNS, piece_bytes=piece_bytes)
    assert (len(result.rows), result.reasons) == (4, {6: "the last row is a row of totals"})


def test_a_renamed_column_is_refused_with_the_nearest_name(read_text):
    with pytest.raises(DataError, match=r"no column 'count'. Was it renamed to 'counts'"):
        read_text(CLEAN.replace("count", "counts"), COLUMNS)


def test_two_columns_of_one_name_are_refused(read_text):
    with pytest.raises(DataError, match="columns 1 and 3 are both called 'a'"):
        read_text("a,b,a\n1,2,3\n", {"a": "int", "b": "int"})


def test_names_that_differ_only_in_case_stay_apart(read_text):
    assert read_text("ID,id\n1,2\n", {"id": "int", "ID": "int"}).rows == [{"id": 2, "ID": 1}]


def test_names_may_hold_anything(read_text):
    names = ["price (€/kg)", "a[0].b", "城市", 'say "x", y', "two\nlines"]
    header = ",".join('"' + name.replace('"', '""') + '"' for name in names)
    result = read_text(f"{header}\n1,2,3,4,5\n", dict.fromkeys(names, "int"))
    assert (result.rows, result.lines) == ([dict(zip(names, range(1, 6), strict=True))], [3])


@pytest.mark.parametrize("text", ["", "\n\n", HEADER, HEADER.strip()])
def test_a_file_without_rows_gives_none(read_text, text):
    result = read_text(text, COLUMNS, piece_bytes=4)
    assert (result.rows, result.rejects) == ([], [])


@pytest.mark.parametrize("piece_bytes", [9, 1 << 20])
@pytest.mark.parametrize(
    ("city", "encoding"),
    [
        *(("Köln", "cp1252"), ("Αθήνα", "cp1253"), ("Łódź", "cp1250"), ("Muş", "cp1254")),
        *(("Москва", "cp1251"), ("東京ソ", "shift_jis"), ("서울", "cp949"), ("Oslo", "utf-16-be")),
    ],
)
def test_another_encoding_is_refused_until_it_is_named(read_text, city, encoding, piece_bytes):
    data = (HEADER + ("a,1,1\n" * 20 + f"{city},1,1\n") * 2).encode(encoding)
    with pytest.raises(DataError, match=r"line (1|22): the text is not UTF-8.*`source.encoding`"):
        read_text(data, COLUMNS, piece_bytes=piece_bytes)
    result = read_text(data, COLUMNS, encoding=encoding, piece_bytes=piece_bytes)
    assert (result.column("city")[-1], result.warnings) == (city, set())


def test_a_header_in_another_encoding_names_the_cause(read_text):
    with pytest.raises(DataError, match=r"`source.encoding`"):
        read_text("気温,n\n1,2\n".encode("cp932"), {"気温": "int", "n": "int"})


def test_a_byte_order_mark_overrules_the_spec(read_text):
    assert read_text(CLEAN.encode("utf-8-sig"), COLUMNS, encoding="cp1252").rows == ROWS


@pytest.mark.parametrize("text", [CLEAN, HEADER + "a,1,1\n" * 3])
def test_a_row_of_invalid_utf8_is_rejected(read_text, text):
    result = read_text(text.encode() + b"\xff\xfe,1,1\n", COLUMNS)
    assert (len(result.rows), list(result.reasons)) == (3, [5])


@pytest.mark.parametrize("encoding", ["utf-8", "cp1252", "utf-8-sig", "utf-16", "utf-16-le"])
@pytest.mark.parametrize("city", ["£5", "é", "½", "ÄÖÜß", "it’s 20 °C", "à la", "“é”"])
def test_one_sign_far_into_a_file_is_read_rightly(read_text, city, encoding):
    data = (HEADER + "a,1,1\n" * 3000 + f"{city},1,1").encode(encoding)
    result = read_text(data, COLUMNS, piece_bytes=5000, encoding=encoding)
    assert result.column("city")[-2:] == ["a", city]


def test_trim_can_be_turned_off(read_text):
    text = HEADER + " a ,1,1\n NULL, 2 ,2\n\t,3,3\n"
    assert read_text(text, COLUMNS).column("city") == ["a", None, "\t"]
    assert read_text(text, COLUMNS, trim=False).column("city") == [" a ", " NULL", "\t"]


def test_a_file_without_a_header_has_no_titles(read_text):
    result = read_text("|stray\n" + BODY, COLUMNS, header=False)
    assert (result.rows, list(result.reasons)) == (ROWS, [1])
    with pytest.raises(DataError, match="must list every column"):
        read_text("a,1\nb,2\n", COLUMNS, header=False)
    with pytest.raises(DataError, match="header: false"):
        read_text(BODY, COLUMNS)


@pytest.mark.parametrize(
    ("text", "header"),
    [("count,city\n1,a\n,\n", True), ("a,1\n,\n", False), ("a,9,1\n,,\n", False)],
)
def test_columns_that_are_not_wanted_may_be_absent(read_text, text, header):
    result = read_text(text, COLUMNS, wanted=("city", "count"), header=header)
    assert result.rows == [{"city": "a", "count": 1}, {"city": None, "count": None}]
