"""`cases.csv`: the highest and the global grade of each case."""

import shutil

import pytest
from made_slides import read_csv

import acinus as api
from acinus.analysis.result import Analysis, ModelFacts, Piece, Tumour
from acinus.batch.cases import group_cases
from acinus.batch.jobs import plan_jobs
from acinus.clinical.gleason import grade_tumour
from acinus.errors import TableError
from acinus.export.cases_table import case_row

MODEL = ModelFacts(name="m", sha256="", synthetic=True, limits=())


def slide(status="graded", mm=0, width=1, **shares):
    """With `mm` of tumour, shared between the patterns `p3` to `p5`."""
    areas = {int(name[1]): share * mm * width for name, share in shares.items()}
    tumour = None
    if grade := grade_tumour(areas):
        score = {"gleason_score": str(grade.score), "grade_group": grade.score.group}
        lengths = {"summed_mm": mm, "end_to_end_mm": mm}
        tumour = Tumour(**score, **lengths, tie=False, borderline=False, pattern_mm2=areas)
    piece = Piece.model_construct(length_mm=20, tumour=tumour)
    fields = {"status": status, "tumour": tumour, "pieces": [piece]}
    return Analysis(acinus_version="", path="", model=MODEL, **fields)


def by_grader(group):
    return slide().model_copy(update={"patterns_assessed": False, "grader_group": group})


@pytest.mark.parametrize(
    ("specimens", "status", "highest", "pooled", "said"),
    [
        ([[slide(mm=1, p4=1)], [slide(mm=20, p3=1)]], "graded", "4+4", "3+4", ""),
        ([[slide(mm=2, p3=0.8, p5=0.2)], [slide(mm=10, p4=1)]], "graded", "4+4", "4+5", "exceeds"),
        ([[slide(mm=3, p3=1, width=2)], [slide(mm=4, p4=1)]], "graded", "4+4", "4+3", ""),
        ([[slide(mm=1, p4=1), slide(mm=9, p3=1)], [slide()]], "graded", "3+4", "3+4", ""),
        ([[slide()], [slide()]], "graded", "benign", "benign", ""),
        ([[slide()], [slide("suspicious")]], "suspicious", None, None, "Suspicious: B"),
        ([[slide(mm=1, p3=1)], [slide("suspicious")]], "graded", "3+3", "3+3", "Suspicious: B"),
        ([[slide()], [slide("no_tissue")]], "incomplete", None, None, "Not assessed: B"),
        ([[slide()], []], "incomplete", None, None, "Not assessed: B"),
        ([[slide(mm=1, p3=1), slide("failed")]], "incomplete", "3+3", "3+3", "too low: A"),
        ([[by_grader(2)], [by_grader(3)]], "graded", "4+3", None, ""),
    ],
)
def test_a_cases_grades(specimens, status, highest, pooled, said):
    row = case_row("S-1", dict(zip("AB", specimens, strict=False)))
    assert (row["status"], row["highest_score"], row["global_score"]) == (status, highest, pooled)
    assert said in row["message"]
    assert row["needs_review"] == bool(said)


def test_a_graders_group_5_is_the_highest_and_gets_no_score():
    row = case_row("S-1", {"A": [by_grader(3)], "B": [by_grader(5)]})
    assert (row["highest_specimen"], row["highest_group"], row["highest_score"]) == ("B", 5, None)


@pytest.mark.parametrize(
    ("rows", "cause"),
    [
        ("a,1,A\nb,,B", "row 3: case is empty"),
        ("a,1,A\nb,1,#N/A", "row 3: specimen is empty"),
        ("a,1,A\na,2,A", "row 3: an earlier row puts this slide in another"),
        ("a,2.6E+11,A", "cut short"),
    ],
)
def test_cases_in_doubt_are_not_guessed(tmp_path, rows, cause):
    (tmp_path / "t.csv").write_text(f"path,case,specimen\n{rows}")
    with pytest.raises(TableError, match=cause):
        group_cases(plan_jobs([tmp_path / "t.csv"], None, None).filed)


def test_grade_writes_cases_and_harms_no_other_table(acinus, tmp_path, cancer_slide, benign_slide):
    shutil.copy(cancer_slide, tmp_path / "a.tiff")
    shutil.copy(benign_slide, tmp_path / "b.tiff")
    table, out = tmp_path / "cases.csv", tmp_path / "out"
    rows = ["Path;Case;Specimen;Stain", "a.tiff;00123;ä;", "p63.tiff;00123;Ä;p63", "b.tiff;=1;A;"]
    table.write_text("\r\n".join(rows), "cp1252")
    assert "Cases: " in acinus("grade", table, "--out", out, "--model", "phantom-tiles").stdout
    wanted = ("case", "status", "highest_group", "global_score", "specimens", "slides")
    assert [[row[name] for name in wanted] for row in read_csv(out / "cases.csv")] == [
        ["00123", "graded", "2", "3+4", "1", "1"],
        ["'=1", "graded", "0", "benign", "1", "1"],
    ]
    table.write_text("path,case,specimen\na.tiff,1,A\nb.tiff,,B")
    batch = api.grade(table, out, "phantom-tiles")
    assert (batch.reused, batch.cases, (out / "cases.csv").exists()) == (2, [], False)
    assert "row 3: case is empty" in batch.why_no_cases
    table.write_text("path,case\na.tiff,1")
    assert "no 'specimen' column" in api.grade(table, out, "phantom-tiles").why_no_cases
    (out / "cases.csv").write_text(theirs := "path,case,specimen\n../a.tiff,1,A")
    assert (
        "not an earlier result" in api.grade(out / "cases.csv", out, "phantom-tiles").why_no_cases
    )
    assert (out / "cases.csv").read_text() == theirs
