"""What a user can put on the ground, and between it and the camera. Each field is also a command-line option."""

from pathlib import Path
from typing import Annotated

from pydantic import BaseModel, Field

from geoloc_ros.sim.options import STRICT

_Speed = Annotated[float, Field(ge=-40, le=40)]


class Scenery(BaseModel):
    """The squares share one centre. Of panels, orchard and water a smaller one lies on a larger, and all on a twin."""

    model_config = STRICT

    surface: Path | None = Field(None, description="A surface model: elevations that include roofs and trees.")
    buildings: float = Field(0.0, ge=0, le=0.6, description="The share of the ground that generated buildings cover.")
    trees: float = Field(0.0, ge=0, le=1, description="The share of the ground that generated trees cover.")
    lean_deg: float = Field(0.0, ge=0, le=60, description="How far off nadir the map was taken, so tall things lean.")
    twin_m: float = Field(0.0, ge=0, le=5000, description="The side of a square that copies another place on the map.")
    hole_m: float = Field(0.0, ge=0, le=5000, description="The side of a square that is missing from the map.")
    panels_m: float = Field(0.0, ge=0, le=5000, description="The side of a solar farm of identical rows.")
    orchard_m: float = Field(0.0, ge=0, le=5000, description="The side of an orchard of identical trees.")
    water_m: float = Field(0.0, ge=0, le=5000, description="The side of a square of water.")
    current: tuple[_Speed, _Speed] = Field(
        (0.0, 0.0), description="Metres a second at which waves and foam travel toward north and toward east."
    )


class Visibility(BaseModel):
    model_config = STRICT

    fog: float = Field(0.0, ge=0, le=1, description="The opacity of a textured deck of fog.")
    fog_contrast: float = Field(14.0, ge=0, le=50, description="Of its wisps, in grey levels. 0 is as inside a cloud.")
    fog_share: float = Field(0.5, ge=0, le=1, description="The deck's height, as a share of the flight's ceiling.")
    fog_from_s: float = Field(0.0, ge=0, le=86_400, description="When the fog has closed in, which takes 5 s.")
    fog_for_s: float = Field(86_400.0, ge=0, le=86_400, description="How long the fog stays before it clears.")
    drift: tuple[_Speed, _Speed] = Field(
        (1.5, 2.5), description="Metres a second at which cloud and fog drift toward north and toward east."
    )
    readout_s: float = Field(0.0, ge=0, le=0.5, description="A rolling shutter's time from top row to bottom row.")
    drops: int = Field(0, ge=0, le=500, description="Rain drops on the lens, of which 60 cover a fifth of the image.")
    clutter: float = Field(0.0, ge=0, le=0.9, description="The share of the image behind dirt, a smudge and a leg.")
