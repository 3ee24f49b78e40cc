import pytest

from twoviews.core.errors import DataWarning, InputError
from twoviews.deep.sheet import describe, design_of

NAMES = ["day1/007.png", "day1/é.tif", "day2/1.png"]


def described(tmp_path, text, names=NAMES, label="kind", **ids):
    (tmp_path / "sheet.csv").write_text(text, encoding="utf-8")
    return describe(names, ["folder"] * len(names), tmp_path / "sheet.csv", label, **ids)


@pytest.mark.parametrize(
    "paths",
    [
        NAMES,
        ["007.png", "e\u0301.tif", "1.png"],
        ["007", "é", "1"],
        [rf"C:\Users\lab\{name}".replace("/", "\\") for name in NAMES],
        [f" ./{name} " for name in NAMES],
    ],
)
def test_paths_match_however_they_are_written(tmp_path, paths):
    text = f"kind,file\n1,{paths[2]}\n01,{paths[0]}\n,{paths[1]}\n1,other.png\n"
    assert described(tmp_path, text)["label"].tolist() == ["01", "", "1"]


def test_items_may_span_columns_and_images_without_a_row_are_told(tmp_path):
    text = "file,plate,well\na.png,1,x\nb.png,2,x\nc.png,1,x\n"
    with pytest.warns(DataWarning, match="2 of the 5 images have no row.*d.png, e.png"):
        frame = described(tmp_path, text, [f"{name}.png" for name in "abcde"], None, replicates="plate,well")
    assert design_of(frame).items.tolist() == [0, 1, 0, 2, 3]
    assert set(frame["label"]) == {"folder"}


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("file,kind\n1.png,a\n", "fits both a/1.png and b/1.png"),
        ("file,kind\na/1.png,a\na/1.png,b\n", "2 different rows for a/1.png"),
        ("file,kind\nx.png,a\n", "No column"),
        ("file,kinds\na/1.png,a\nb/1.png,b\n", "Did you mean 'kinds'"),
    ],
)
def test_an_ambiguous_sheet_is_refused(tmp_path, text, message):
    with pytest.raises(InputError, match=message):
        described(tmp_path, text, ["a/1.png", "b/1.png"])


def test_a_column_without_a_sheet_is_refused():
    with pytest.raises(InputError, match="`batch_key` names a column"):
        describe(NAMES, NAMES, None, None, batch_key="day")


def test_row_numbers_are_not_taken_for_numbered_files(tmp_path):
    names = ["0.png", "1.png", "2.png"]
    text = "row,file,kind\n0,2.png,c\n1,0.png,a\n2,1.png,b\n"
    assert described(tmp_path, text, names)["label"].tolist() == ["a", "b", "c"]
    with pytest.raises(InputError, match=r"Several columns.*'file'"):
        described(tmp_path, text.replace(".png", ""), names)
