import pytest
import yaml

from pipeline_runtime.errors import SpecError
from pipeline_runtime.spec.editing import with_keys

WANTED = {"model.hidden": [8, 4], "model.params.lambda_l2": 0.5}


@pytest.mark.parametrize(
    "model",
    [
        "",
        "model:\n",
        "model: {}  # kept\n",
        "model: {kind: mlp,}  # kept\n",
        "model: {hidden: [1], params: {a: 1}}  # kept\n",
        "model:  # kept\n    kind: mlp   # é\n\n# about the rest\n",
        "model:\n  hidden:\n  - 1\n  - 2  # kept\n  params:\n    lambda_l2: 3  # why\n",
    ],
)
@pytest.mark.parametrize("last", ["no: 007  # last", "no: |\n  007\n"])
def test_keys_are_set_and_all_else_is_kept(model, last):
    text = f"# first\nname: ${{NAME}}\n{model}{last}"
    edited = with_keys(text, WANTED)
    before, after = (yaml.load(each, yaml.BaseLoader) for each in (text, edited))
    wanted = dict(before.get("model") or {}, hidden=["8", "4"])
    wanted["params"] = wanted.get("params", {}) | {"lambda_l2": "0.5"}
    assert after == before | {"model": wanted}
    assert all(f"#{line.split('#')[1]}\n" in edited for line in text.split("\n") if "#" in line)


def test_an_alias_is_not_edited_where_it_was_defined():
    with pytest.raises(SpecError, match="alias"):
        with_keys("other: &own {kind: mlp}\nmodel: *own\n", WANTED)


def test_a_key_is_added_after_a_block_that_ends_in_an_alias():
    text = "features:\n  a: &same {op: log}\n  b: *same\n"
    assert with_keys(text, {"model.leaves": 4}) == f"{text}model: {{leaves: 4}}\n"
