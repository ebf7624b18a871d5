from benchmarks.maps import formats


def test_one_area_in_six_formats_gives_the_same_positions(data, tmp_path):
    apart_m = formats(data, tmp_path)
    print(f"at most {apart_m:.2f} m apart")
    assert apart_m < 0.3
