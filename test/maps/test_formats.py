from benchmarks.maps import formats


def test_one_area_in_six_formats_gives_the_same_positions(data, tmp_path):
    assert formats(data, tmp_path) < 0.3
