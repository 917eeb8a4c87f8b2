"""Brings text to one case and width in the graph. Stock TensorFlow has no Unicode normalization."""

import functools
import unicodedata

import numpy as np
import tensorflow as tf
from numpy.typing import NDArray

_LAST_FOLDED = 0x1FBFF  # later characters are rare ideographs, which have no case or width
_MOST_LETTERS = 3  # that one character becomes, as the ligature ffi does
_GREEK = range(0x370, 0x400)
_KANA = range(0x3040, 0x3100)
# Turkish capitals are I for the dotless i and a dotted I for i, so all four are one letter.
_TURKISH = {"\u0130": "i", "\u0131": "i"}


def _fold(character: str) -> str:
    found = unicodedata.normalize("NFKC", unicodedata.normalize("NFKC", character).casefold())
    if ord(character) in _GREEK:  # capitals are written without their accents
        return unicodedata.normalize("NFD", found)[0]
    if ord(character) in _KANA:  # half-width kana have their voicing mark apart
        return unicodedata.normalize("NFD", found)
    return _TURKISH.get(character, found)


@functools.cache
def _table() -> tuple[NDArray[np.int32], NDArray[np.int32]]:
    """The characters beyond ASCII that change, and what each becomes, padded with zeros."""
    folds = {code: _fold(chr(code)) for code in range(0x80, _LAST_FOLDED + 1)}
    changed = {
        code: [*map(ord, fold.ljust(_MOST_LETTERS, "\0"))]
        for code, fold in folds.items()
        if fold != chr(code) and len(fold) <= _MOST_LETTERS
    }
    return np.array(list(changed), np.int32), np.array(list(changed.values()), np.int32)


def _beyond_ascii(text: tf.Tensor) -> tf.Tensor:
    known, folds = _table()
    decoded = tf.strings.unicode_decode(text, "UTF-8", replacement_char=ord(" "))
    codes = tf.maximum(decoded.values, 1)
    at = tf.minimum(tf.searchsorted(known, codes), len(known) - 1)
    unchanged = tf.pad(codes[:, None], [[0, 0], [0, _MOST_LETTERS - 1]])
    letters = tf.where(
        tf.equal(tf.gather(known, at), codes)[:, None], tf.gather(folds, at), unchanged
    )
    ends = tf.concat([[0], tf.cumsum(tf.math.count_nonzero(letters, 1))], 0)
    return tf.raw_ops.UnicodeEncode(
        input_values=tf.boolean_mask(letters, letters > 0),
        input_splits=tf.gather(ends, decoded.row_splits),
        output_encoding="UTF-8",
    )


def folded(text: tf.Tensor) -> tf.Tensor:
    """Valid UTF-8 in small letters of the usual width."""
    rows = tf.where(~tf.strings.regex_full_match(text, r"[\x00-\x7f]*"))
    changed = _beyond_ascii(tf.gather_nd(text, rows))
    return tf.strings.lower(tf.tensor_scatter_nd_update(text, rows, changed))
