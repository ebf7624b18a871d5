from array import array

import pytest
from pydantic import ValidationError

from geoloc_ros.nodes.settings import LocalizerSettings


@pytest.mark.parametrize("given", [[0.25, 0.0, -1.0], array("d", [0.25, 0, -1]), "0.25,0,-1", "0.25, 0, -1"])
def test_a_lever_arm_is_a_list_or_text(given):
    assert LocalizerSettings(lever_arm_m=given).lever_arm_m == (0.25, 0, -1)


@pytest.mark.parametrize("given", [[30, 0, 10], [0.3, 0.1], 0.3, "nan,0,0", "ahead"])
def test_a_lever_arm_in_centimetres_or_without_three_numbers_is_refused(given):
    with pytest.raises(ValidationError, match="lever_arm_m"):
        LocalizerSettings(lever_arm_m=given)
