"""Text as the hashes of its words, pairs of words and pieces of words, each once in a row."""

import tensorflow as tf

from beam_jobs.ops.fitting import Fit, Fitted
from beam_jobs.ops.folding import folded
from pipeline_runtime.spec.features import Text

# These scripts put no space between words. Each of their letters counts as a word, so that pairs
# of words find most real ones.
_UNSPACED = r"\p{Han}\p{Hiragana}\p{Katakana}\p{Thai}\p{Lao}\p{Khmer}\p{Myanmar}\p{Tibetan}"
_ALONE = rf"([{_UNSPACED}\p{{So}}\p{{Sc}}!?！？]\p{{M}}*)"
_SEPARATORS = r"[^\p{L}\p{M}\p{N}\p{So}\p{Sc}!?！？]+"
_PIECE_SIZES = (3, 4)  # in characters, counting a mark at each end of the word
_LONGEST_WORD = 24  # characters that pieces are cut from
_BYTES_PER_WORD = 64  # bounds the work on a text that is far longer than `max_words`


def _words(raw: tf.Tensor, most: int) -> tf.RaggedTensor:
    start = tf.strings.substr(raw, 0, most * _BYTES_PER_WORD)
    text = tf.strings.regex_replace(folded(start), _SEPARATORS, " ")
    return tf.strings.split(tf.strings.regex_replace(text, _ALONE, r" \1 "))[:, :most]


def _pieces(words: tf.Tensor) -> tf.RaggedTensor:
    letters = tf.strings.unicode_split(words, "UTF-8")[:, :_LONGEST_WORD]
    return tf.strings.ngrams(letters, _PIECE_SIZES, "", pad_values="#", padding_width=1)


def text(op: Text, fit: Fit) -> Fitted:
    def apply(raw: tf.Tensor) -> list[tf.SparseTensor]:
        words = _words(raw, op.max_words)
        phrases = tf.strings.ngrams(words, [1, 2] if op.pairs else 1)
        tokens, rows = phrases.values, phrases.value_rowids()
        if op.pieces:
            # The pieces of a word of one character would only repeat it.
            is_long = tf.strings.length(words.values, "UTF8_CHAR") > 1
            pieces = _pieces(tf.boolean_mask(words.values, is_long))
            owners = tf.boolean_mask(words.value_rowids(), is_long)
            tokens = tf.concat([tokens, "#" + pieces.values], 0)
            rows = tf.concat([rows, tf.gather(owners, pieces.value_rowids())], 0)
        keys = rows * op.buckets + tf.strings.to_hash_bucket_fast(tokens, op.buckets)
        keys = tf.sort(tf.unique(keys).y)
        ids = tf.RaggedTensor.from_value_rowids(
            keys % op.buckets + 1, keys // op.buckets, words.nrows(), validate=False
        )
        return [ids.to_sparse()]

    info = {"kind": "id", "cardinality": op.buckets + 1, "shape": (None,), "is_list": True}
    return Fitted(apply, info)
