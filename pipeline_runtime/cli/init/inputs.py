"""One thing that `init` is pointed at: the keys of its `source`, and a sample of its rows."""

import functools
import os
from typing import Any

from pipeline_runtime.cli.init import databases, encodings, origin, sampling
from pipeline_runtime.cli.init.choices import Choice
from pipeline_runtime.cli.init.writing import line
from pipeline_runtime.errors import HeadraceError, SpecError
from pipeline_runtime.sources.formats import readers
from pipeline_runtime.spec.source import Source
from pipeline_runtime.store import files

_SETTINGS = {
    "header": "so `columns` lists every column, in order",
    "escape": "backslashes look like escapes; if they are text, write none",
    "sheet": "the first that has the label",
    "null_values": "found among numbers",
}


def _from(folder: str, path: str) -> str:
    """A path as the spec should hold it: relative, unless the two are far apart."""
    if not files.is_local(path):
        return path
    relative = os.path.relpath(path, folder)
    is_far = relative.startswith("../../../") or os.path.commonpath([folder, path]) == "/"
    return path if is_far else relative


class Input:
    """`folder` is the spec's."""

    def __init__(self, path: str, folder: str, query: str | None, encoding: str | None) -> None:
        self._folder, self._guessed = folder, ""
        self.warnings: list[str] = []
        self._keys: dict[str, Choice] = {}
        self._sample: sampling.Sample | None = None
        relative = functools.partial(_from, folder)
        if database := databases.find(path, query):
            self.origin, self._source = database.origin, database.source
            self._keys["url"] = Choice(database.written_url(relative))
            self._keys["query"] = Choice(
                self._source.query, "use :start and :end to read a day at a time"
            )
        else:
            self.origin = found = origin.find(path)
            self._source = Source.model_validate({"path": found.path, "format": found.format})
            self._keys["path"] = Choice(relative(found.path))
            if found.format == "images" or readers.by_name(found.path) != found.format:
                self._keys["format"] = Choice(found.format)
            if found.format in ("csv", "jsonl"):
                self._settle_encoding(encoding)
        self.warnings += self.origin.notes + (database.notes if database else [])
        self.needs_variable = bool(database and database.notes)  # which may not be set yet
        self.held_out = {split: relative(each) for split, each in self.origin.held_out.items()}

    def _settle_encoding(self, given: str | None) -> None:
        sample = encodings.sample(sampling.spread(self.origin.files, sampling.MOST_FILES))
        if not (encoding := given or encodings.guess(sample)):
            return
        try:
            self._source = Source.model_validate(
                {**self._source.model_dump(), "encoding": encoding}
            )
        except ValueError:
            raise SpecError(
                f"--encoding {encoding!r} is unknown. Use a name such as cp1252."
            ) from None
        words = encodings.words(sample, encoding)
        if not given:
            self._guessed = (
                f"The text is not UTF-8, and looks like {encoding}{words and f': {words}'}. If "
                "that reads wrong, run again with --encoding."
            )
            self.warnings.append(self._guessed)
        why = [] if given else ["a guess"]
        self._keys["encoding"] = Choice(
            encoding, ", ".join([*why, f"as in {words}"] if words else why)
        )

    def sample(self, column: str, *, is_label: bool = True) -> sampling.Sample:
        """`column` helps to find the header. A label must be there."""
        found = self.origin
        try:
            self._sample = sampling.take(
                self._source, self._folder, found.files, found.format, column, is_label
            )
        except HeadraceError as error:
            if self._guessed:
                error.add_note(self._guessed)
            raise
        return self._sample

    def source_lines(self, depth: int = 1) -> list[str]:
        """Once its columns have been typed, since that settles some keys."""
        settings: dict[str, Any] = self._sample.settings if self._sample else {}
        keys = self._keys | {key: Choice(v, _SETTINGS.get(key, "")) for key, v in settings.items()}
        if days := list(self.origin.days):
            span = (days[-1] - days[0]).days + 1
            gaps = f"{span - len(days):,} of the {span:,} days from {days[0]} have no data"
            mode = ("skip", gaps) if span > len(days) else ("fail", "every day so far has data")
            keys["missing_days"] = Choice(*mode)
        return [line(key, value, why, depth) for key, (value, why) in keys.items()]
