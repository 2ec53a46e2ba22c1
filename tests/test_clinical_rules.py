import pytest
from hypothesis import given
from hypothesis import strategies as st

from acinus.clinical.case import Section, Specimen, summarise_case
from acinus.clinical.class_map import ClassMap
from acinus.clinical.extent import tumour_extent
from acinus.clinical.gleason import Score, grade_tumour, parse_score
from acinus.clinical.patterns import class_named


def grade(*amounts):
    return grade_tumour(dict(zip((3, 4, 5), amounts, strict=True)))


@pytest.mark.parametrize(
    ("shares", "score", "group", "flag"),
    [
        ((100, 0, 0), "3+3", 1, None),
        ((98, 2, 0), "3+4", 2, None),
        ((30, 70, 0), "4+3", 3, None),
        ((2, 98, 0), "4+4", 4, None),
        ((5, 95, 0), "4+3", 3, None),
        ((60, 38, 2), "3+5", 4, None),
        ((38, 60, 2), "4+5", 5, None),
        ((0, 2, 98), "5+5", 5, None),
        ((30, 10, 60), "5+4", 5, None),
        ((37, 3, 60), "5+3", 4, "borderline"),
        ((50, 50, 0), "4+3", 3, "tie"),
        ((0.1 + 0.2, 0.3, 0), "4+3", 3, "tie"),
    ],
)
def test_the_published_examples(shares, score, group, flag):
    found = grade(*shares)
    assert (str(found.score), found.score.group) == (score, group)
    assert (found.tie, found.borderline) == (flag == "tie", flag == "borderline")


@given(st.tuples(*[st.integers(0, 100)] * 3).filter(any), st.floats(1e-3, 1e3))
def test_a_score_has_no_unit_and_never_drops_the_highest_pattern(amounts, unit):
    found = grade(*amounts)
    assert grade(*(amount * unit for amount in amounts)) == found
    highest = max(p for p, amount in zip((3, 4, 5), amounts, strict=True) if amount)
    assert max(found.score.primary, found.score.secondary) == highest
    assert amounts[found.score.primary - 3] == max(amounts)


def test_no_tumour_has_no_score_and_nonsense_is_refused():
    assert grade(0, 0, 0) is None
    for amounts in ({2: 1}, {3: -1}, {3: float("nan")}):
        with pytest.raises(ValueError, match="patterns 3 to 5"):
            grade_tumour(amounts)


def test_scores_as_people_write_them():
    assert parse_score("3+4") == parse_score(" 3 + 4 = 7") == Score(3, 4)
    assert parse_score("Negative") is parse_score("0+0") is None
    assert (parse_score("3+4 = 7a"), parse_score("7B")) == (Score(3, 4), Score(4, 3))
    for ambiguous in ("7", "3+4=7b", "3+4=8", "2+3", ""):
        with pytest.raises(ValueError, match=r"both patterns|add up"):
            parse_score(ambiguous)


def test_a_name_is_mapped_however_its_accents_are_coded():
    assert ClassMap({"Tum\u00f6r": "G3"}).known("tumo\u0308r") == "gleason3"


def test_only_the_usual_spellings_name_a_pattern():
    assert {class_named(n) for n in ("G3", "Gleason 3", "GP3", "pattern_3")} == {"gleason3"}
    assert {class_named(n) for n in ("stroma", "3", "GG3", "G3+4", "")} == {None}


@given(st.lists(st.tuples(st.integers(0, 50), st.integers(1, 20)), min_size=1))
def test_extent_counts_each_millimetre_once(foci):
    covered = {mm for start, length in foci for mm in range(start, start + length)}
    extent = tumour_extent((start, start + length) for start, length in foci)
    assert extent.summed_mm == len(covered)
    assert extent.end_to_end_mm == max(covered) + 1 - min(covered)


def one_core(**mm):
    return Specimen([Section(15, {int(name[1]): value for name, value in mm.items()}, core="A")])


def test_highest_and_global_grades_differ():
    case = summarise_case([one_core(p4=1), one_core(p3=10), one_core(p3=10), one_core()])
    assert (case.highest_score, case.totals.global_score) == (Score(4, 4), Score(3, 4))
    assert (case.totals.positive_cores, case.totals.total_cores) == (3, 4)
    assert not case.global_exceeds_highest


def test_a_global_grade_above_the_highest_is_flagged():
    case = summarise_case([one_core(p3=1.5, p5=0.5), one_core(p4=10)])
    assert (case.highest_score.group, case.totals.global_score) == (4, Score(4, 5))
    assert case.global_exceeds_highest


def test_levels_count_once_and_fragments_add_up():
    sections = [
        Section(12, core="A", level=1),
        Section(7, {3: 2}, core="A", level=2),
        Section(4, {3: 1}, core="A", level=2),
        Section(12, {3: 2.5}, core="A", level=3),
    ]
    totals = summarise_case([Specimen(sections)]).totals
    assert (totals.positive_cores, totals.total_cores) == (1, 1)
    assert (totals.tumour_mm, totals.tissue_mm) == (3, 11)


def test_a_higher_pattern_on_an_uncounted_level_still_grades_the_specimen():
    sections = [Section(12, {3: 5}, core="A", level=1), Section(12, {3: 3, 4: 1}, "A", level=2)]
    case = summarise_case([Specimen(sections)])
    assert case.highest_score == Score(3, 4)
    assert case.totals.tumour_mm == 5


def test_unconfirmed_pieces_give_a_grade_but_no_millimetres():
    case = summarise_case([one_core(p3=2), Specimen([Section(10, {4: 3})])])
    assert (case.highest_score, case.totals) == (Score(4, 4), None)
