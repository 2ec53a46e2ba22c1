import os
import subprocess
import sys
from zipfile import ZipFile

import openpyxl
import pytest
from hypothesis import given
from hypothesis import strategies as st
from made_sets import workbook
from made_slides import read_csv

from acinus.errors import TableError
from acinus.tables import limits, read_table, workbooks, write_table

CLEAN = "path,mpp,patient\r\nbiopsía.svs,0.486,00123\r\nb.svs,,1E5\r\n"
SEMICOLONS = CLEAN.replace(",", ";").replace("0.486", "0,486")
VALUES = [("biopsía.svs", 0.486, "00123"), ("b.svs", None, "1E5")]


def values(path):
    return [(r.file("path").name, r.number("mpp"), r.text("patient")) for r in read_table(path)]


@pytest.mark.parametrize(
    ("text", "encoding"),
    [
        (CLEAN, "utf-8"),
        (CLEAN, "utf-8-sig"),
        (CLEAN.replace("\r\n", "\r"), "utf-8"),
        (CLEAN.replace(",", "\t"), "utf-16"),
        (SEMICOLONS, "cp1252"),
        ("sep=;\n" + SEMICOLONS, "utf-8"),
        ("Cohort, 2026;;\n;;\n" + SEMICOLONS + ";;\n\n", "utf-8"),
        (CLEAN.replace("path,mpp,patient", " Path , MPP,PATIENT"), "utf-8"),
        (CLEAN.replace("0.486", '"0,486"').replace("b.svs", "scans\\b.svs"), "utf-8"),
    ],
)
def test_a_table_as_excel_saves_it_reads_like_a_clean_one(tmp_path, text, encoding):
    (tmp_path / "t.csv").write_bytes(text.encode(encoding))
    assert values(tmp_path / "t.csv") == VALUES


def test_a_workbook_with_a_title_and_a_sheet_of_notes(tmp_path):
    book = openpyxl.Workbook()
    book.active.append(["Notes"])
    sheet = book.create_sheet()
    for line in [["Cohort"], [], ["Path", "mpp", "patient"], *VALUES]:
        sheet.append(line)
    sheet["C4"], sheet["C4"].number_format = 123, "00000"
    book.save(tmp_path / "t.xlsx")
    assert values(tmp_path / "t.xlsx") == VALUES


@given(st.text(st.characters(categories=["L", "N"]), min_size=1))
def test_any_name_in_utf8_comes_back(tmp_path_factory, name):
    path = tmp_path_factory.getbasetemp() / "names.csv"
    path.write_text(f"path\n{name}, a;b.svs\n", encoding="utf-8")
    assert read_table(path)[0].text("path") == f"{name}, a;b.svs"


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"file,mpp\na,1\n", "no 'path' column"),
        (b"path,mpp\n", "no rows"),
        (b"path,mpp,MPP\na,1,2\n", "2 columns named 'mpp'"),
        (b"path,mpp\na,1\nb,0,5\n", "row 3: it has more cells"),
        (b"path,mpp\na,20x\n", "row 2: mpp is '20x'"),
        (b"path,mpp\na,nan\n", "not a number"),
        (b"path,mpp\n,1\n", "row 2: path is empty"),
        (b"path\na\0b\n", "row 2: .* no file can be called"),
        (b'path,mpp\n"a,1\nb,2\n', "not a valid table"),
        (bytes(range(256)), "no 'path' column"),
    ],
)
def test_a_wrong_table_names_its_fault(tmp_path, content, message):
    (tmp_path / "t.csv").write_bytes(content)
    with pytest.raises(TableError, match=message):
        values(tmp_path / "t.csv")


def test_a_table_over_the_limit_is_refused(tmp_path, monkeypatch):
    monkeypatch.setattr(limits, "MAX_BYTES", 10)
    (tmp_path / "t.csv").write_text(CLEAN)
    with pytest.raises(TableError, match="over the limit"):
        read_table(tmp_path / "t.csv")


@pytest.mark.parametrize("unseen", ["\0\0", "\xa0", "\u200b ", "\u200e", "\ufeff"])
def test_what_cannot_be_seen_does_not_change_an_id(tmp_path, unseen):
    (table := tmp_path / "t.csv").write_text(f"path,case{unseen}\na,{unseen}S-1{unseen}", "utf-8")
    assert read_table(table)[0].cells == {"path": "a", "case": "S-1"}


def test_text_is_written_alike_in_any_locale(tmp_path):
    code = "from acinus.tables import write_table as w, read_table as r; from pathlib import Path\n"
    code += "w(Path('new.csv'), ['path'], [r(Path('t.csv'))[0].cells])"
    (tmp_path / "t.csv").write_text("path\nZoë", "utf-8")
    ascii_only = os.environ | {"LC_ALL": "C", "PYTHONUTF8": "0", "PYTHONCOERCECLOCALE": "0"}
    subprocess.run([sys.executable, "-c", code], cwd=tmp_path, env=ascii_only, check=True)
    assert read_csv(tmp_path / "new.csv") == [{"path": "Zoë"}]


def test_written_text_never_becomes_a_formula(tmp_path):
    rows = [{"path": "=cmd().svs", "message": "@SUM(1)", "n": -1.5, "ok": True}]
    write_table(tmp_path / "t.csv", list(rows[0]), rows)
    [row] = read_csv(tmp_path / "t.csv")
    assert (row["message"], row["n"], row["ok"]) == ("'@SUM(1)", "-1.5", "true")
    assert row["path"].startswith(".")
    assert read_table(tmp_path / "t.csv")[0].file("path") == tmp_path / "=cmd().svs"


@pytest.mark.parametrize(
    ("text", "limit"),
    [
        ("path" + "\n" * 3_000_001, "3,000,000 rows"),
        ("path," + ",".join(map(str, range(9999))) + "\na" * 7000, "70,000,000 cells"),
        ("path,mpp\na," + "1" * 131_000 + "x", "not a number"),
    ],
    ids=["rows", "cells", "digits"],
)
def test_a_small_file_cannot_stand_for_endless_work(tmp_path, text, limit):
    (tmp_path / "t.csv").write_text(text)
    with pytest.raises(TableError, match=limit):
        values(tmp_path / "t.csv")


@pytest.mark.parametrize(
    ("start", "rows", "message"),
    [
        ("", '<row r="2000000000"/>', "save it as CSV"),
        ("", '<row><c r="ZZZ3"/></row>', "save it as CSV"),
        ("", "<x/>" * 2000, "save it as CSV"),
        ('<!DOCTYPE a [<!ENTITY a "b">]>', "", "XML entities"),
    ],
    ids=["far row", "far column", "elements", "entities"],
)
def test_nor_can_a_workbook(tmp_path, monkeypatch, start, rows, message):
    monkeypatch.setattr(workbooks, "MAX_ELEMENTS", 2000)
    workbook(tmp_path / "clean.xlsx", [{"path": "a"}])
    assert len(read_table(tmp_path / "clean.xlsx")) == 1
    with ZipFile(tmp_path / "clean.xlsx") as old, ZipFile(tmp_path / "t.xlsx", "w") as new:
        for name in old.namelist():
            text = old.read(name).decode().replace("</sheetData>", f"{rows}</sheetData>")
            new.writestr(name, start * name.endswith("sheet1.xml") + text)
    with pytest.raises(TableError, match=message):
        read_table(tmp_path / "t.xlsx")
