"""The text op's one case and width."""

import pytest

pytestmark = pytest.mark.slow

ALIKE = [
    ("IŞIK İYİ", "ışık iyi"),
    ("ﾊﾟｿｺﾝ ｶﾞｲﾄﾞ ｳﾞ", "パソコン ガイド ヴ"),
    ("\uff21\uff22\uff23\u3000\uff11\uff12", "abc 12"),
    ("ΚΑΛΟΣ ΔΡΟΜΟΣ", "καλός δρόμος"),
    ("STRASSE FILM", "Straße ﬁlm"),
    ("ПРИВЕТ", "привет"),
]


def folded(*texts):
    import tensorflow as tf

    from beam_jobs.ops import folding

    return [each.decode() for each in folding.folded(tf.constant(texts, tf.string)).numpy()]


def test_two_spellings_become_one_and_other_words_stay_apart():
    ones, others = (folded(*side) for side in zip(*ALIKE, strict=True))
    assert ones == others
    assert folded("Été", "", "Plain", "서울 😀", b"a\xffb") == [
        "été",
        "",
        "plain",
        "서울 😀",
        "a b",
    ]
    assert len(set(folded("カ", "ガ", "e", "é"))) == 4
    assert (folded("ASCII"), folded()) == (["ascii"], [])
