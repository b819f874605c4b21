import pytest

from maskshed.errors import UsageError
from maskshed.store.zones import read_zones

LEFT = [[0, 0], [30, 0], [30, 40], [0, 40]]
RIGHT = [[130, 0], [160, 0], [160, 40], [130, 40]]


def polygons(tmp_path, corners, header="x,y"):
    rows = [f"zone,{header}", *("edge," + ",".join(map(str, corner)) for corner in corners)]
    (tmp_path / "zones.csv").write_text("\n".join(rows))
    return [zone.polygon for zone in read_zones(tmp_path / "zones.csv")]


@pytest.mark.parametrize(("x", "y"), [(130, 0), (0, 70), (70, 70), (30, 0), (10, 10), (-70, 20)])
def test_two_rectangles_with_one_name_are_not_taken_for_one_polygon(tmp_path, x, y):
    with pytest.raises(UsageError, match=r"row 2: .* crosses itself.* a column called part"):
        polygons(tmp_path, LEFT + [[x + dx, y + dy] for dx, dy in LEFT])


def test_polygons_are_parted_by_a_column_or_by_closing_each(tmp_path):
    numbered = [[*corner, 1] for corner in LEFT] + [[*corner, 2] for corner in RIGHT]
    assert polygons(tmp_path, numbered, "x,y,part") == [LEFT, RIGHT]
    assert polygons(tmp_path, [*LEFT, LEFT[0], *RIGHT]) == [[*LEFT, LEFT[0]], RIGHT]


def test_a_hollow_outline_with_repeated_and_needless_corners_is_one_polygon(tmp_path):
    horseshoe = [[0, 0], [9, 0], [9, 0], [9, 30], [20, 30], [20, 0], [30, 0], [30, 40], [15, 40], [0, 40.5]]
    assert polygons(tmp_path, horseshoe) == [horseshoe]


def test_a_deeply_nested_polygon_is_refused(tmp_path):
    with pytest.raises(UsageError, match="write its polygon as"):
        polygons(tmp_path, [["[" * 5000]], "polygon")
