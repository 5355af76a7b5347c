import pytest

from gateway.behaviour.labels import Behaviour
from gateway.errors import HerdgateError
from gateway.services.reports import Report
from gateway.services.roster import add_thermometer, assign_sensor, remove_sensor, retire_cow
from gateway.store.cows import add_cow, find_cow, find_groups, present_cows
from gateway.store.database import open_database
from gateway.store.outbox import summaries_after
from gateway.store.sensors import current_assignments, sensor_at
from tests.support.farm import START
from tests.support.imports import import_text
from tests.support.tracks import saw, total, wearing


@pytest.fixture
def db(tmp_path):
    return open_database(tmp_path, create=True)


def import_herd(db, file, now):
    report = import_text(db, file.read_text(), "add", now)
    return len(report.added), report.known, *report.already_left, *report.conflicts


def test_a_swap_entered_late_moves_the_summaries_and_sends_them_again(db):
    (daisy, first), (rose, second) = (
        wearing(db, "Daisy", "AA0000000001"),
        wearing(db, "Rose", "AA0000000002"),
    )
    saw(db, first, 0, 3600, Behaviour.EATING)
    saw(db, second, 0, 3600, Behaviour.RESTING)
    sent = summaries_after(db, 0, 99)[-1].revision
    assign_sensor(db, rose, first.address, None, "neck", START + 1200)
    assert [s.observed_min for s in summaries_after(db, sent, 99) if s.cow_id == daisy.id] == [
        5,
        0,
        0,
    ]
    assign_sensor(db, daisy, second.address, None, "neck", START + 1200)
    assert (total(db, daisy).eating_min, total(db, daisy).resting_min) == (20, 40)
    assert (total(db, rose).eating_min, total(db, rose).resting_min) == (40, 20)


def test_a_swap_older_than_the_kept_tracks_moves_whole_quarters(db):
    daisy, collar = wearing(db, "Daisy", "AA0000000001")
    saw(db, collar, 0, 3600, Behaviour.EATING)
    db.execute("DELETE FROM tracks WHERE start < ?", (START + 1800,))
    rose = add_cow(db, "Rose", START)
    assign_sensor(db, rose, collar.address, None, "neck", START + 1000)
    assert (total(db, daisy).eating_min, total(db, rose).eating_min) == (15, 45)


def test_a_forgotten_earlier_move_leaves_the_later_one(db):
    first, collar = wearing(db, "1", "AA0000000001")
    second, third = add_cow(db, "2", START), add_cow(db, "3", START)
    saw(db, collar, 0, 2700, Behaviour.EATING)
    assign_sensor(db, third, collar.address, None, "neck", START + 1800)
    assign_sensor(db, second, collar.address, None, "neck", START + 900)
    assert [total(db, cow).observed_min for cow in (first, second, third)] == [15, 15, 15]
    assert [worn.cow_id for worn in current_assignments(db)] == [third.id]


def test_a_thermometer_that_was_entered_as_a_collar_can_be_one_again(db):
    cow, address = add_cow(db, "1", START), "AA:00:00:00:00:01"
    add_thermometer(db, address)
    thermometer = sensor_at(db, address)
    assign_sensor(db, cow, address, "herdgate", "neck", START)
    with pytest.raises(HerdgateError, match="take it off her first"):
        add_thermometer(db, address)
    remove_sensor(db, address, START + 60)
    for _ in range(2):
        add_thermometer(db, address)
        assert sensor_at(db, address) == thermometer
        remove_sensor(db, address, START + 99)
        assert not sensor_at(db, address).is_thermometer


@pytest.mark.parametrize(
    ("name", "typed"),
    [("007", "7"), ("Ñora", "ñORA"), ("NL 1234 5678 9", "nl-123456789"), ("5", "ie 12-34")],
)
def test_one_rule_says_which_cow_is_meant(db, name, typed):
    cow = add_cow(db, name, START, ear_tag="IE1234")
    assert find_cow(db, typed) == cow
    with pytest.raises(HerdgateError, match="already"):
        add_cow(db, typed, START, ear_tag="ie 1234" if name == "5" else None)


def test_a_list_goes_by_ear_tags_before_numbers(db, tmp_path):
    file = tmp_path / "herd.csv"
    one, two = add_cow(db, "1", START, None, "UK 111"), add_cow(db, "2", START, None, "UK 222")
    file.write_text("cow,ear tag\n1,UK333\n")
    assert (import_herd(db, file, START), find_cow(db, "1")) == ((0, 0, "1"), one)
    file.write_text("cow,ear tag\n1,UK333\n2,uk111\n3,UK-222\n")
    assert import_herd(db, file, START) == (1, 2)
    assert [find_cow(db, name).id for name in "23"] == [one.id, two.id]
    retire_cow(db, two, START)
    assert import_herd(db, file, START) == (0, 2, "3")


def test_cells_that_say_no_drop_no_cow(db, tmp_path):
    file = tmp_path / "herd.csv"
    rows = ["1,Jersey,-,no", "2,Jersey,AA0000000001,FALSE", "3,,,0", "4,,,-", "5,,,2026-01-30"]
    file.write_text("\n".join(["Cow,Type,Collar,Left", *rows]))
    import_herd(db, file, START)
    assert [cow.name for cow in present_cows(db)] == list("1234")


def test_a_new_cow_does_not_inherit_with_her_number(db):
    sold, collar = wearing(db, "12", "AA0000000001")
    saw(db, collar, 0, 600, Behaviour.EATING)
    retire_cow(db, sold, START + 600)
    new, _ = wearing(db, "12", collar.address, since=START + 720)
    saw(db, collar, 600, 300, Behaviour.RESTING)
    assert (total(db, sold).observed_min, total(db, new).observed_min) == (10, 3)
    assert [row[-1] for row in Report(db, "12").rows()] == [sold.uid, new.uid]


def test_time_after_a_sensor_came_off_is_not_hers(db):
    cow, collar = wearing(db, "12", "aa-00-00-00-00-01")
    saw(db, collar, 0, 3600, Behaviour.RESTING)
    remove_sensor(db, "AA:00:00:00:00:01", START + 60)
    assert total(db, cow).observed_min == 1
    with pytest.raises(HerdgateError, match="No cow is wearing"):
        remove_sensor(db, collar.address, START + 99)


def test_importing_a_herd_twice_adds_nothing(db, tmp_path):
    file = tmp_path / "herd.csv"
    file.write_text("Our herd\n\nCow;Pen;Collar;Type\n007;high;aa0000000001;WitMotion\nBò 12;;;\n")
    assert import_herd(db, file, START) == (2, 0)
    worn = current_assignments(db)
    assert import_herd(db, file, START + 99) == (0, 2)
    assert current_assignments(db) == worn
    assert (find_cow(db, "007").group, find_cow(db, "bo\u0300 12").name) == ("high", "Bò 12")


def test_a_number_that_a_spreadsheet_stripped_of_its_zeros_is_the_same_cow(db, tmp_path):
    wearing(db, "0042", "AA0000000001")
    worn, file = current_assignments(db), tmp_path / "herd.csv"
    file.write_text("cow,collar\n42,AA0000000001\n")
    assert import_herd(db, file, START + 99) == (0, 1)
    assert current_assignments(db) == worn
    file.write_text("cow\n42\n0042\n")
    with pytest.raises(HerdgateError, match="line 2 too"):
        import_herd(db, file, START + 99)


def test_groups_and_ear_tags_as_people_type_them(db):
    add_cow(db, "1", START, "High")
    cow = add_cow(db, "2", START, "high ", "276 000 912 345 678")
    assert (cow.group, cow.ear_tag) == ("High", "276000912345678")
    with pytest.raises(HerdgateError, match="rounded"):
        add_cow(db, "3", START, None, "2.76001E+14")


@pytest.mark.parametrize(
    ("row", "cause"),
    [
        ("2,AA0000000001", "line 2 too"),
        ("1,", "line 2 too"),
        ("2,A1", "not a Bluetooth address"),
        (",AA0000000002", "is empty"),
    ],
)
def test_a_bad_row_is_named_and_nothing_is_imported(db, tmp_path, row, cause):
    file = tmp_path / "herd.csv"
    file.write_text(f"cow,collar\n1,AA0000000001\n{row}\n")
    with pytest.raises(HerdgateError, match=f"line 3: .*{cause}"):
        import_herd(db, file, START)
    assert not present_cows(db)


@pytest.mark.parametrize(("first", "second"), [("Bò sữa", "BÒ SỮA"), ("7", "07")])
def test_no_spelling_of_a_group_leaves_its_cows_out(db, first, second):
    add_cow(db, "1", START, first)
    assert add_cow(db, "2", START, second).group == first
    db.execute("UPDATE cows SET herd_group = ? WHERE name = '2'", (second,))  # as 0.1.0 stored it
    assert find_groups(db, [first]) == {first, second}
