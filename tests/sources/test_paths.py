"""Which files make up a day."""

import datetime as dt

import pytest

from pipeline_runtime.errors import DataError, SpecError
from pipeline_runtime.planning.ingests import plan_ingest
from pipeline_runtime.sources.discovery.partitions import find_partitions
from pipeline_runtime.sources.preview import preview
from pipeline_runtime.spec import load_spec
from tests.support.pipelines import write_spec

DAY = dt.date(2024, 3, 7)
KEYS = {
    "split": None,
    "features": {"x": {"op": "zscore"}},
    "label": {"column": "y", "task": "binary"},
}


class Folder:
    def __init__(self, root):
        self.root, self._count = root, 0

    def write(self, *names, text=None):
        for name in names:
            self._count += 1
            (self.root / name).parent.mkdir(parents=True, exist_ok=True)
            (self.root / name).write_text(f"x,y\n{self._count},1\n" if text is None else text)

    def spec(self, path, window=1, columns=(), **source):
        columns = {"x": "int", "y": "int", **dict(columns)}
        source["path"] = path
        return load_spec(
            write_spec(self.root, source=source, columns=columns, window=window, **KEYS)
        )

    def find(self, path, day=DAY, **keys):
        spec = self.spec(path, **keys)
        return find_partitions(spec, day, spec.open_store())

    def names(self, path, **keys):
        return [file.name for file in self.find(path, **keys)[-1].files]


@pytest.fixture
def folder(tmp_path):
    return Folder(tmp_path)


@pytest.mark.parametrize("window", [1, 3])
def test_a_path_that_names_only_the_month_is_refused(folder, window):
    folder.write("2024-03.csv")
    with pytest.raises(SpecError, match=r"several days.*date_column"):
        folder.find("{date:%Y-%m}.csv", window=window)


def test_a_pattern_that_puts_a_file_in_two_days_is_refused(folder):
    folder.write(*(f"d{day}.csv" for day in range(1, 12)))
    with pytest.raises(SpecError, match="is in both 2024-03-01 and 2024-03-10"):
        folder.find("d{date:%-d}*", dt.date(2024, 3, 11), window=11)


@pytest.mark.parametrize(
    ("path", "name"),
    [
        ("{date:%Y/%m/%d/%H}", "2024/03/07/{:02}/a.csv"),
        ("{date:%Y%m%d%H}.csv", "20240307{:02}.csv"),
        ("dt={date}/hour={date:%-H}/*.csv", "dt=2024-03-07/hour={}/a.csv"),
        ("e-{date:%FT%H-%M}.csv", "e-2024-03-07T{:02}-30.csv"),
    ],
)
def test_a_day_is_made_of_all_its_hours(folder, path, name):
    folder.write(*map(name.format, range(24)), name.format(0).replace("07", "08"))
    (whole,) = folder.find(path)
    assert (len(whole.files), whole.notes) == (24, ())
    (folder.root / name.format(13)).unlink()
    assert folder.find(path)[0].notes == ("These hours have no files: 13.",)


def test_hourly_markers_make_a_day_ready_only_with_its_last_hour(folder):
    def lack():
        with pytest.raises(DataError) as caught:
            folder.find("{date}/{date:%H}", ready_marker="DONE")
        return str(caught.value)

    folder.write("2024-03-07/22/a.csv", "2024-03-07/22/DONE")
    assert "hour 23" in lack()
    folder.write("2024-03-07/23/a.csv")
    assert "23/DONE is not there yet" in lack()
    folder.write("2024-03-07/23/DONE")
    assert folder.names("{date}/{date:%H}", ready_marker="DONE") == ["22/a.csv", "23/a.csv"]


@pytest.mark.parametrize("path", ["m={date:%m}/d={date:%d}", "m={date:%-m}/d={date:%-d}"])
@pytest.mark.parametrize("name", ["m=3/d=7/a.csv", "m=03/d=07/a.csv", "m=03/d=7/a.csv"])
def test_dates_in_paths_may_have_or_lack_their_zeros(folder, path, name):
    folder.write(name, "m=3/d=17/b.csv")
    assert folder.names(path) == ["a.csv"]


@pytest.mark.parametrize(("path", "name"), [("{date:%Y%m%d}", "202437"), ("d{date:%d}*", "d70")])
def test_zeros_are_kept_where_the_date_would_be_ambiguous(folder, path, name):
    folder.write(f"{name}/a.csv")
    with pytest.raises(DataError, match="nothing matches"):
        folder.find(path)


def test_nothing_matches_shows_the_nearest_paths(folder):
    folder.write("data/dt=2024-03-06/a.csv", "data/dt=2024-03-07/a.csv.gz", "data/other/a.csv")
    with pytest.raises(DataError, match=r"nearest that exists is \S+dt=2024-03-07/a.csv.gz"):
        folder.find("data/dt={date}/*.csv")
    with pytest.raises(DataError, match=r"nearest that exist are \S+dt=2024-03-07, "):
        folder.find("data/day={date}/*.csv")


def test_preview_finds_the_latest_day_however_it_is_written(folder):
    folder.write("2023/12/30/5/a.csv", "2024/1/2/5/a.csv", "2024/1/2/16/a.csv")
    shown = []
    preview(folder.spec("{date:%Y/%m/%d/%-H}"), output=shown.append, warn=lambda _: None)
    assert sorted(shown) == ['{"x": 2, "y": 1}\n', '{"x": 3, "y": 1}\n']


NOT_DATA = [
    "b.csv._COPYING_",
    "_temporary/0/b.csv",
    ".part-0-1.inprogress.1f2e",
    "part-0-1.pending",
    "b.csv.tmp",
    ".b.csv.Xy12Ab",
    "b.csv.crdownload",
    "b.csv.part",
    "b.csv.6eF5b5dA",
    "b.csv_.gstmp",
    "a.csv~",
    ".a.csv.swp",
    "~$a.xlsx",
    "a.csv.bak",
    "a.csv.metadata",
    "a.csv.md5",
    "manifest",
    "0000manifest",
    "manifest.json",
    "manifest-files.json",
    "490dc3c4-2d7b-4254-9f43-166ecf1c152e-manifest.csv",
    "Thumbs.db",
    "README.md",
    "a.csv:Zone.Identifier",
]


@pytest.mark.parametrize("name", NOT_DATA)
def test_a_file_that_is_not_data_is_skipped_and_named(folder, name):
    folder.write("2024-03-07/a.csv", f"2024-03-07/{name}", "2024-03-07/_SUCCESS")
    (found,) = folder.find("{date}")
    assert [file.name for file in found.files] == ["a.csv"]
    (note,) = found.notes
    assert note.startswith(f"Skipped {name}: ")


def test_data_with_a_name_like_those_is_still_read(folder):
    names = ["0.part", "12.part", "a.csv.20240307", "manifest.csv", "ship_manifest.csv", "temp.csv"]
    folder.write(*(f"2024-03-07/{name}" for name in names), "2024-03-07/x.tmp")
    assert folder.names("{date}") == names
    assert folder.names("{date}/*.tmp") == ["x.tmp"]


def test_a_day_with_only_unfinished_files_is_not_ready(folder):
    folder.write("2024-03-07/a.csv._COPYING_")
    with pytest.raises(DataError, match="still being written"):
        folder.find("{date}")


@pytest.mark.parametrize("log", ["_delta_log/0.json", ".hoodie/x", "metadata/v1.metadata.json"])
@pytest.mark.parametrize("path", ["t", "t/data/day={date}", "t/data/*/*.parquet"])
def test_the_files_of_a_table_with_a_log_are_refused(folder, log, path):
    folder.write(f"t/{log}", "t/data/day=2024-03-07/a.parquet")
    with pytest.raises(DataError, match=r"/t is an? (Delta Lake|Hudi|Iceberg) table"):
        folder.find(path)


def test_identical_files_are_named_within_a_day_and_across_days(folder):
    folder.write("2024-03-07/a.csv", "2024-03-07/b.csv", text="x,y\n70,1\n")
    folder.write("2024-03-05/c.csv", "2024-03-06/d.csv", text="x,y\n50,1\n")
    folder.write("2024-03-06/none.csv", "2024-03-07/none.csv", text="x,y\n")
    notes = [each.notes for each in folder.find("{date}", window=3)]
    assert [[note.split(" are identical")[0] for note in each] for each in notes] == [
        ["c.csv of 2024-03-05 and d.csv of 2024-03-06"],
        ["c.csv of 2024-03-05 and d.csv of 2024-03-06"],
        ["a.csv and b.csv"],
    ]


@pytest.mark.slow
def test_a_run_warns_of_copies_and_skipped_files(folder, run_pipeline):
    folder.write("2024-03-07/a.csv", "2024-03-07/b.csv", text="x,y\n70,1\n")
    folder.write("2024-03-07/c.csv.tmp")
    warnings = " ".join(run_pipeline(folder.spec("{date}").path, DAY, until="ingest").warnings)
    assert "a.csv and b.csv are identical" in warnings
    assert "Skipped c.csv.tmp" in warnings


def test_a_folder_that_gives_a_column_is_in_the_fingerprint(folder):
    def fingerprint(country, /, **columns):
        folder.write(f"country={country}/dt=2024-03-07/a.csv", text="x,y\n1,1\n")
        spec = folder.spec(f"country={country}/dt={{date}}", columns=columns)
        return plan_ingest(spec, find_partitions(spec, DAY, spec.open_store())[0]).rows.fingerprint

    assert fingerprint("FR", country="string") != fingerprint("DE", country="string")
    assert fingerprint("FR", dt="string") == fingerprint("DE", dt="string")
    assert folder.names("country=FR/dt={date}", columns={"dt": "string"}) == ["a.csv"]
