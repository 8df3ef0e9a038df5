"""Tables as people save them, and what is learned of their columns."""

import csv
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from canter.errors import FileError, SettingError
from canter.training.fitting import splits
from canter.training.fitting.config import DataConfig
from canter.training.fitting.data import read
from canter.training.fitting.features import Features

CLEAN = "size,cost,colour,kind\n1.5,1200.25,grün,café\n-2,300,light blue,dog\n0.125,,grün,dog\n"
SEMICOLONS = CLEAN.replace(",", ";").replace(".", ",")
SAVED = {
    "crlf": CLEAN.replace("\n", "\r\n"),
    "cr": CLEAN.replace("\n", "\r"),
    "bom": "\ufeff" + CLEAN,
    "tabs": CLEAN.replace(",", "\t"),
    "spaces": CLEAN.replace(",", " , "),
    "decimal commas": SEMICOLONS,
    "thousands points": SEMICOLONS.replace("1200", "1.200"),
    "thousands spaces": SEMICOLONS.replace("1200", "1\u202f200"),
    "thousands commas": CLEAN.replace("1200.25", '"1,200.25"'),
    "sep line": "sep=;\n" + SEMICOLONS,
    "title": "Report for May\n\n" + CLEAN,
    "padded title": "Report,,,\nby,me,,\n,,,\n" + CLEAN,
    "empty rows": CLEAN.replace("dog\n", "dog\n,,,\n  \n"),
    "trailing separators": CLEAN.replace("\n", ",\n"),
    "capitals": CLEAN.replace("size,cost,colour,kind", "SIZE,Cost,COLOUR,Kind"),
    "decomposed": CLEAN.replace("é", "e\u0301"),
    "minus sign and n/a": CLEAN.replace("-", "−").replace(",,", ",N/A,"),
    "units": CLEAN.replace("1200.25", "$1200.25").replace("0.125", "12.5%"),
    "total": CLEAN + "Total,1500.25,,\n",
    "row numbers": "".join(f"{i or ''},{line}\n" for i, line in enumerate(CLEAN.splitlines())),
}


def table(text, encoding="utf-8", **settings):
    Path("t.csv").write_bytes(text.encode(encoding))
    return read("t.csv", DataConfig(**{"target": "kind"} | settings))


@pytest.mark.parametrize("name", [*SAVED, "utf-16", "cp1252"])
def test_however_it_was_saved_it_reads_the_same(name):
    data = table(SAVED[name]) if name in SAVED else table(CLEAN, name)
    size, cost, colour = data.x.values()
    assert size.tolist() == [1.5, -2, 0.125] and np.array_equal(cost, [1200.25, 300, np.nan], True)
    assert colour.tolist() == ["grün", "light blue", "grün"] and data.y.tolist() == [
        "café",
        "dog",
        "dog",
    ]


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("", "is empty"),
        ("a,kind\n", "no rows"),
        (CLEAN.replace("kind", "kinds"), "did you mean 'kinds'"),
        (CLEAN.replace("cost", "Size"), "two columns are called 'size'"),
        (CLEAN.replace("-2,300", "-2"), "row 3: 3 cells"),
        (CLEAN.replace("300", "3,00"), "row 3: 5 cells"),
        (CLEAN.replace("-2", "about 2"), "row 3, column 'size': 'about 2' is not a number"),
        (CLEAN.replace("-2", "inf"), "row 3, column 'size': 'inf' is not a finite"),
        (CLEAN.replace("light", '"light'), "row 3: .*quote"),
        (CLEAN.replace("300", '"3,5"'), "row 3, column 'cost'"),
        ("a;kind\n12.500;x\n950;y\n", "row 2, column 'a': .* set decimal"),
        ("a;kind\n1,250;x\n2,500;y\n", "row 2, column 'a': .* set decimal"),
    ],
)
def test_a_bad_table_is_named_by_row_or_column(text, words):
    with pytest.raises(FileError, match=words):
        table(text)


def test_what_is_ambiguous_can_be_said():
    text = "a;kind\n1,250;x\n2,500;y\n"
    assert [table(text, decimal=mark).x["a"][0] for mark in ("comma", "point")] == [1.25, 1250]
    assert list(table("5.1,3.5,cat\n4.9,3.0,dog\n", target="3").x["1"]) == [5.1, 4.9]
    assert list(table("0,1,2\n7,8,9\n", target="2").y) == [9]
    assert list(table("n,2024,2023,kind\na,1,2,b\n").x) == ["n", "2024", "2023"]
    assert list(table("a,,c,kind\n1.5,5,9,u\n").x) == ["a", "c"]
    assert table("a,kind\n1,Genève\n2,São\n", "cp1252").y.tolist() == ["Genève", "São"]


@given(
    st.lists(st.floats(allow_nan=False, allow_infinity=False, width=32), min_size=3, max_size=20),
    st.sampled_from([(",", "."), (";", "."), (";", ","), ("\t", ","), (",", ",")]),
)
def test_any_numbers_come_back(numbers, marks):
    rows = [[repr(x).replace(".", marks[1]), "a b"] for x in [0.5, *numbers]]
    with open("t.csv", "w", newline="") as file:
        csv.writer(file, delimiter=marks[0]).writerows([["x", "name"], *rows])
    assert read("t.csv", DataConfig()).x["x"].tolist() == [0.5, *numbers]


def test_features_fill_flag_and_spell_out_and_new_data_needs_no_order():
    data = table("id,cost,colour,kind\nq,1,Red,a\nr,,red,b\ns,5,blue,a\nt,3,blue,b\nu,9,,\n")
    features = Features.survey(data, DataConfig())
    assert features.names == ["cost", "cost is empty", "colour=blue", "colour=Red"]
    assert features(data.x).tolist() == [[1, 0, 0, 1], [3, 1, 0, 1], [5, 0, 1, 0], [3, 0, 1, 0]]
    assert "left out: 1, from row 6" in data.notes[0] and "twice: id" in data.notes[-1]
    Path("new.csv").write_text("COLOUR;note;Cost\nRED;?;2,5\ngreen;?;\n")
    frame = pd.DataFrame({"colour": ["red", None], "cost": [2.5, None]})
    for new in ("new.csv", frame):
        assert features.read(new).tolist() == [[2.5, 0, 0, 1], [3, 1, 0, 0]]
    with pytest.raises(FileError, match="unknown column 'cost'"):
        features.read(frame[["colour"]])
    with pytest.raises(SettingError, match="needs its named columns"):
        features.read(np.zeros((2, 4)))


@given(st.lists(st.integers(0, 3), min_size=20, max_size=200), st.integers(2, 7), st.integers(0, 9))
def test_splits_and_folds_partition_the_rows_and_keep_the_classes_shares(classes, count, seed):
    classes = np.array(classes)
    places = splits.positions(len(classes), np.random.default_rng(seed), classes, None)
    parts = splits.split(places, 0.2, 0.1)
    assert sorted(np.concatenate(parts)) == list(range(len(classes)))
    assert (
        np.abs(
            np.bincount(classes[parts[2]], minlength=4) - 0.2 * np.bincount(classes, minlength=4)
        ).max()
        < 3
    )
    folds, rest = list(splits.folds(places, count, 0.2, 0.1)), sorted(np.concatenate(parts[:2]))
    assert sorted(np.concatenate([fold[2] for fold in folds])) == rest
    assert all(sorted(np.concatenate(fold)) == rest and len(fold[0]) for fold in folds)


def test_a_group_is_never_parted():
    groups = np.arange(300) // 7
    parts = splits.split(splits.positions(300, np.random.default_rng(0), None, groups), 0.2, 0.1)
    assert sum(len(set(groups[part])) for part in parts) == 43 and all(map(len, parts))
