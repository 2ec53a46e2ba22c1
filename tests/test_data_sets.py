"""Each public layout, from its real tables where they are at hand, and else in miniature."""

import shutil
from collections import Counter, defaultdict

import openpyxl
import pytest
from made_data import box, imagescope, noise, region, table
from made_slides import read_csv

from acinus import check_data, read_manifest
from acinus.datasets.faults import settle
from acinus.datasets.groups import groups_of
from acinus.datasets.layouts.places import images_under
from acinus.errors import DataError, TableError
from acinus.slides.annotations.outlines import annotations_beside


def kinds(manifest):
    return Counter(fault.kind for fault in manifest.faults)


def test_sicap_gives_its_published_counts_and_reports_absent_images(data):
    manifest = check_data(data / "sicapv2")
    samples = manifest.samples
    assert Counter(s.split for s in samples) == {"train": 9959, "test": 2122}
    assert (len({s.slide for s in samples}), len({s.patient for s in samples})) == (155, 95)
    assert Counter(s.cribriform for s in samples if s.label == "gleason4") == {
        True: 763,
        False: 3731,
    }
    assert len({s.slide for s in samples if s.cribriform is not None}) == 83
    assert kinds(manifest) == {"Missing file": 12_081 - 8}
    assert len({(s.patient, s.split, s.fold) for s in samples}) == 95


def test_sicap_workbooks_that_disagree_are_conflicts(data, tmp_path):
    folder = shutil.copytree(
        data / "sicapv2", tmp_path / "download/SICAPv2", copy_function=shutil.copyfile
    )
    book = openpyxl.load_workbook(folder / "partition/Test/Test.xlsx")
    book.active["B2"] = book.active["F3"] = 1
    book.save(folder / "partition/Test/Test.xlsx")
    causes = [fault.cause for fault in read_manifest(folder.parent).faults]
    assert causes[0] == "it is marked as benign and gleason4"
    assert len(causes) == 2


def test_panda_gives_every_slide_and_folds_that_split_no_duplicate_group(acinus, data, tmp_path):
    done = acinus("check", data / "panda/train.csv", "--folds", 5, "--out", "out")
    assert (done.returncode, "9,126; duplicate-grouped" in done.stdout) == (1, True)
    rows = read_csv(tmp_path / "out/manifest.csv")
    fold_of, folds = {row["slide"]: row["fold"] for row in rows}, defaultdict(set)
    for row in read_csv(data / "panda/duplicates.csv"):
        folds[row["group_id"]].add(fold_of[row["image_id"]])
    assert (len(fold_of), len(folds), max(map(len, folds.values()))) == (10_616, 631, 1)
    strata = Counter((row["centre"], row["grade_group"]) for row in rows)
    for (*stratum, _), count in Counter(
        (r["centre"], r["grade_group"], r["fold"]) for r in rows
    ).items():
        assert count == pytest.approx(strata[*stratum] / 5, rel=0.1)
    assert sum(bool(row["mask"]) for row in rows) == 5
    faults = Counter(row["kind"] for row in read_csv(tmp_path / "out/faults.csv"))
    assert faults == {"Missing file": 10_615, "Label conflict, group kept": 1}


def test_osteosarcoma_in_class_folders_knows_its_four_patients(data):
    samples = read_manifest(data / "osteosarcoma").samples
    assert {s.patient for s in samples} == {"Case-3", "Case-4", "Case-48", "P9"}
    assert set(Counter(s.label for s in samples).values()) == {20}


def test_osteosarcoma_as_published(tmp_path):
    labels = {
        "Case 3 A10-10566-40206": "Non-Tumor",
        "Case 48 - P5 C13-35123-1.jpg": "Viable",
        "P9 B6-1-2": "viable: non-viable",
        "Case 4 C21-5-6": "Viable",
    }
    for name in ("Case-3-A10-10566-40206", "Case-48-P5-C13-35123-1", "P9-B6-1-2"):
        noise(tmp_path / f"Training-Set-1/set{len(name)}/{name}.jpg")
    rows = [{"image.name": name, "classification": label} for name, label in labels.items()]
    table(tmp_path / "ML_Features_1144.csv", rows)
    manifest = check_data(tmp_path)
    assert [(s.patient, s.label) for s in manifest.sound] == [
        ("Case-3", "Non-Tumor"),
        ("Case-48", "Viable"),
    ]
    assert kinds(manifest) == {"Two classes, so not used": 1, "Missing file": 1}


def test_crowdgleason_takes_the_truth_or_the_vote_and_marks_its_slide_grades(tmp_path):
    votes = {"train": [("a_b", 1), ("a_b", 1), ("a_b", 2), ("c", -1)], "test": [("d", 0)]}
    for part, own in votes.items():
        rows = []
        for number, (slide, code) in enumerate(own):
            name = noise(tmp_path / f"Patches/{part}/{slide}_row_{number}_column_3.jpg").stem
            answers = {"ground truth": code, "MV": 3} if part == "test" else {"MV": code, "DS": 3}
            rows.append({"Patch filename": name, "marker1": -1, **answers})
        table(tmp_path / f"Annotations/{part}.csv", rows)
    manifest = check_data(tmp_path)
    found = [(s.slide, s.split, s.label, s.gleason_score) for s in manifest.sound]
    assert found[2:] == [("a_b", "train", "gleason4", "3+4"), ("d", "test", "benign", "benign")]
    assert all("derived" in s.basis for s in manifest.samples)
    assert kinds(manifest) == {"No vote, so not used": 1}


def test_iciar_in_its_download_folder(tmp_path):
    for name in ("Normal", "Benign", "InSitu", "Invasive"):
        noise(tmp_path / f"ICIAR2018_BACH_Challenge/Photos/{name}/{name}001.tif")
    noise(tmp_path / "ICIAR2018_BACH_Challenge/WSI/thumbnails/A01_thumb.png")
    (tmp_path / "ICIAR2018_BACH_Challenge/Photos/Normal/Thumbs.db").touch()
    found = [(s.label, s.mpp) for s in read_manifest(tmp_path).samples]
    assert found == [(name, 0.42) for name in ("Normal", "benign", "InSitu", "Invasive")]


def test_sipakmed_takes_cells_and_groups_them_by_class_and_cluster(tmp_path):
    for folder in ("im_Parabasal/im_Parabasal", "im_Superficial-Intermediate"):
        for name in ("001.bmp", "CROPPED/001_01.bmp", "CROPPED/001_02.bmp", "CROPPED/002_01.bmp"):
            noise(tmp_path / folder / name)
        (tmp_path / folder / "CROPPED/001_01_cyt.dat").touch()
    samples = read_manifest(tmp_path).samples
    assert Counter(s.label for s in samples) == {"Parabasal": 3, "Superficial-Intermediate": 3}
    assert sorted(Counter(groups_of(samples)).values()) == [1, 1, 2, 2]


def test_folders_that_link_to_each_other_and_a_name_of_the_greatest_length(tmp_path):
    for own, other in ("ab", "ba"):
        noise(tmp_path / own / f"{own * 251}.png")
        (tmp_path / own / "link").symlink_to(tmp_path / other)
    assert len(images_under(tmp_path / "a")) == 2
    assert annotations_beside(tmp_path / "a" / f"{'a' * 251}.png") == []


def test_class_folders_with_sides_and_slides_inside(tmp_path):
    for place in (
        "train/Gleason 3/s1",
        "train/NC/s2",
        "Test/G3/s3",
        "__MACOSX/train/NC",
        "val/fat",
    ):
        noise(tmp_path / place / "1.png")
    (tmp_path / "train/NC/s2/._1.png").touch()
    samples = read_manifest(tmp_path, class_map={"FAT": "ignore"}).samples
    assert [(s.split, s.label, s.slide) for s in samples] == [
        ("test", "gleason3", "s3"),
        ("train", "gleason3", "s1"),
        ("train", "benign", "s2"),
    ]


def test_a_table_keeps_ids_as_text_and_names_a_wrong_row(tmp_path):
    lines = "path;Label;Patient ID;center;exhaustive;x\na;G3;007;x;WAHR;5\nb;PIN;7;y;;6\nc;pin"
    (tmp_path / "tiles.csv").write_text(lines)
    first, second, third = read_manifest(tmp_path, mpp=0.5).samples
    assert (first.label, first.patient, first.centre, first.mpp) == ("gleason3", "007", "x", 0.5)
    assert (first.exhaustive, first.square, second.exhaustive) == (True, None, None)
    assert second.label == third.label == "PIN"
    (tmp_path / "tiles.csv").write_text("path,split\na.png,train\nb.png,holdout")
    with pytest.raises(TableError, match="row 3: split is 'holdout'"):
        read_manifest(tmp_path)


def test_a_missing_value_is_no_class_and_a_thousands_mark_is_no_decimal(tmp_path):
    [sample] = read_manifest(table(tmp_path / "t.csv", [{"path": "a", "label": "NA"}])).samples
    assert sample.label is None
    table(tmp_path / "t.csv", [{"path": "a", "x": "12,000", "y": 0, "side_px": 256}])
    with pytest.raises(TableError, match="thousands mark"):
        read_manifest(tmp_path / "t.csv")


def test_classes_inside_patients_folders_inside_a_wrapper(tmp_path):
    for patient in "abc":
        for name in ("Benign", "G4"):
            noise(tmp_path / f"download/{patient}/{name}/1.png")
    found = [(s.slide, s.label) for s in read_manifest(tmp_path).samples]
    assert found == [(patient, name) for patient in "abc" for name in ("benign", "gleason4")]


def test_slides_in_train_and_test_folders_keep_those_sides(tmp_path, benign_slide):
    for side in ("Train", "test"):
        (tmp_path / side).mkdir()
        shutil.copy(benign_slide, tmp_path / side)
    assert [(s.split, s.label) for s in read_manifest(tmp_path).samples] == [
        ("train", None),
        ("test", None),
    ]


def test_ids_as_labs_write_them(tmp_path, caplog):
    ids = [("p1", "A1"), ("P1", "A2"), ("p2", "A1"), ("p2", "A2"), ("NA", "x"), ("NA", "y")]
    rows = [{"path": n, "PatientID": p, "slide": s, "Set": "test"} for n, (p, s) in enumerate(ids)]
    samples = read_manifest(table(tmp_path / "t.csv", rows)).samples
    assert list(Counter(groups_of(samples)).values()) == [2, 2, 1, 1]
    assert "not used: set." in caplog.text


def test_check_finds_what_training_would_refuse(tmp_path, benign_slide):
    rows = [
        {"path": noise(tmp_path / f"{s}.png").name, "patient": 1, "split": s}
        for s in ("train", "test")
    ]
    imagescope(tmp_path / "a.xml", {"Tumour": [region(box(0, 0, 9, 9))]})
    rows.append({"path": str(benign_slide), "annotations": "a.xml"})
    manifest = check_data(table(tmp_path / "t.csv", rows))
    assert kinds(manifest) == {"Unusable annotations": 1, "Leak": 1}
    assert [note[:17] for note in manifest.notes[-2:]] == ["There is no label", "There is no pixel"]


def test_an_empty_folder_is_named(tmp_path):
    with pytest.raises(TableError, match="holds no images"):
        read_manifest(tmp_path)


def test_every_fault_is_reported_at_once(tmp_path):
    for name in "abcde":
        noise(tmp_path / f"{name}.png")
    shutil.copy(tmp_path / "d.png", tmp_path / "copy.png")
    shutil.copy(tmp_path / "e.png", tmp_path / "twin.png")
    (tmp_path / "cut.png").write_bytes((tmp_path / "a.png").read_bytes()[:200])
    rows = ["a,G3,1", "./a,G4,1", "b,G3,2", "b,G3,3", "c,G3,4", "c,G3,4", "gone,G3,5", "cut,G3,6"]
    rows += ["d,G3,7", "copy,benign,8", "e,G3,9", "twin,G3,10"]
    (tmp_path / "t.csv").write_text(
        "path,label,patient\n" + "\n".join(r.replace(",", ".png,", 1) for r in rows)
    )
    manifest = check_data(tmp_path / "t.csv")
    with pytest.raises(DataError) as raised:
        settle(manifest, skip_faulty=False)
    for text in (
        "row 3: ./a.png is also in",
        "Duplicate id (1)",
        "gone.png does not exist",
        "row 9: The image is damaged",
        "copy.png is a copy of d.png",
    ):
        assert text in str(raised.value)
    kept = settle(manifest, skip_faulty=True)
    assert [s.path for s in kept.samples] == ["c.png", "e.png", "twin.png"]
    assert len(set(groups_of(kept.samples))) == 2
    assert "Missing file: 1 sample left out." in kept.notes
