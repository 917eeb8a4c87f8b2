"""`init` on text that is not UTF-8."""

import pytest

from pipeline_runtime.cli.app import build_app
from pipeline_runtime.errors import SpecError
from pipeline_runtime.sources.reader import read_file
from pipeline_runtime.spec import load_spec
from pipeline_runtime.spec.read_options import ReadOptions

PLACES = {
    "cp1253": ["Αθήνα κέντρο", "Θεσσαλονίκη", "Ηράκλειο Κρήτης"],
    "cp949": ["서울특별시", "부산광역시", "대구광역시"],
    "cp1250": ["Łódź Śródmieście", "Gdańsk Główny", "Wrocław żółty"],
    "cp1254": ["İstanbul Şişli", "Muğla ışık", "Eskişehir çarşı"],
    "cp932": ["東京ソフト", "大阪の店舗", "名古屋えき"],
    "cp1252": ["Zürich Hauptstraße", "Köln Südstadt", "München Ost"],
    "utf-16-le": ["Oslo", "Bergen", "Tromsø"],
}


def init(folder, places, encoding, *flags, label="y"):
    rows = "".join(f"{places[n % len(places)]},{n % 7 / 2},{n // 6 % 2}\n" for n in range(60))
    (data := folder / "a.csv").write_bytes(f"place,x,{label}\n{rows}".encode(encoding))
    spec = folder / "a.yaml"
    arguments = ["init", str(data), "--label", label, "-o", str(spec), *flags]
    build_app()(arguments, standalone_mode=False)
    (batch,) = read_file(ReadOptions.of(load_spec(spec)), data)
    assert batch.table["place"].to_pylist()[: len(places)] == places
    return spec.read_text(encoding="utf-8")


@pytest.mark.parametrize("encoding", PLACES)
def test_the_draft_names_the_encoding_and_shows_words_in_it(tmp_path, encoding):
    (line,) = (e for e in init(tmp_path, PLACES[encoding], encoding).split("\n") if "encoding" in e)
    assert "a guess, as in" in line and any(place.split()[0] in line for place in PLACES[encoding])


def test_the_label_may_be_named_in_it(tmp_path):
    assert "column: 売上" in init(tmp_path, PLACES["cp932"], "cp932", label="売上")


def test_a_given_encoding_is_taken_and_utf8_needs_none(tmp_path):
    (given := tmp_path / "given").mkdir()
    assert "encoding: cp1252" in init(given, ["£", "$"], "cp1252", "--encoding", "cp1252")
    with pytest.raises(SpecError, match="--encoding 'klingon' is unknown"):
        init(tmp_path, ["£", "$"], "cp1252", "--encoding", "klingon")
    assert "encoding" not in init(tmp_path, PLACES["cp1253"], "utf-8")
