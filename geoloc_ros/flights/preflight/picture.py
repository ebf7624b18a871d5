"""The picture that `geoloc map check` draws: the map in grey, tinted where it is weak or blind, and the route."""

import io
import math
from pathlib import Path

import cv2
import numpy as np
from PIL import Image, ImageDraw, ImageFont
from PIL.PngImagePlugin import PngInfo

from geoloc_ros.arrays import Array
from geoloc_ros.errors import InputError
from geoloc_ros.flights.images import UNREADABLE, open_header
from geoloc_ros.flights.preflight.forecast import Forecast
from geoloc_ros.flights.preflight.route import Route
from geoloc_ros.flights.preflight.strength import BLIND, WEAK
from geoloc_ros.geometry.grid import Grid
from geoloc_ros.jobs import write_whole

_SOFTWARE = "geoloc map check"
_LONGEST_PX, _NARROWEST_PX, _FOOT_PX, _PAD_PX = 1600, 900, 100, 16
# Told apart with any colour vision.
_GOOD_RGB, _WEAK_RGB, _BLIND_RGB, _ROUTE_RGB = (150, 150, 150), (240, 200, 60), (215, 40, 90), (60, 170, 255)
_PAPER_RGB = (32, 36, 41)
_WEAK_TINT, _BLIND_TINT = 0.3, 0.55


def check_destination(path: Path) -> None:
    """A slip of the keyboard must not cost the user's imagery."""
    if path.suffix.lower() != ".png":
        raise InputError(f"The picture is a PNG file. Give -o a name such as {path.stem or 'map-check'}.png.")
    try:
        with open_header(path) as image:
            ours = image.info.get("Software") == _SOFTWARE
    except UNREADABLE:
        ours = not path.exists()
    if not ours:
        raise InputError(f"{path} exists and is not from {_SOFTWARE}, so it was left alone. Give -o another name.")


def write_picture(path: Path, forecast: Forecast) -> None:
    region = forecast.region
    gsd_m = max(region.shape) * region.gsd_m / _LONGEST_PX
    grid = Grid(region.north_m, region.east_m, gsd_m, *(max(round(n * region.gsd_m / gsd_m), 1) for n in region.shape))
    ground = _ground(forecast, grid)
    if forecast.route:
        _draw_route(ground, grid, forecast.route)
    page = Image.new("RGB", (max(grid.columns, _NARROWEST_PX), grid.rows + _FOOT_PX), _PAPER_RGB)
    page.paste(Image.fromarray(ground), ((page.width - grid.columns) // 2, 0))
    _draw_key(page, forecast, gsd_m)
    notes, file = PngInfo(), io.BytesIO()
    notes.add_text("Software", _SOFTWARE)
    page.save(file, "PNG", pnginfo=notes, compress_level=3)
    path.parent.mkdir(parents=True, exist_ok=True)
    write_whole(path, file.getvalue())


def _ground(forecast: Forecast, grid: Grid) -> Array:
    rgb, mask = forecast.outlook.area.read(grid)
    ground = np.repeat(cv2.cvtColor(rgb, cv2.COLOR_RGB2GRAY)[..., None], 3, 2).astype(np.float32)
    scale = grid.gsd_m / forecast.grid.gsd_m
    strengths = cv2.warpAffine(
        forecast.strengths.astype(np.float32),
        np.array([[scale, 0, (scale - 1) / 2], [0, scale, (scale - 1) / 2]]),
        grid.shape[::-1],
        flags=cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP,
        borderMode=cv2.BORDER_REPLICATE,
    )
    blind = strengths < BLIND
    for where, colour, tint in ((~blind & (strengths < WEAK), _WEAK_RGB, _WEAK_TINT), (blind, _BLIND_RGB, _BLIND_TINT)):
        ground[where] += (colour - ground[where]) * tint
    ground[~mask] = _PAPER_RGB
    return ground.astype(np.uint8)


def _draw_route(ground: Array, grid: Grid, route: Route) -> None:
    points = np.rint(grid.to_pixels(route.places)).astype(np.int32)
    longest = route.longest_blind()
    cv2.polylines(ground, [points], False, _PAPER_RGB, 6, cv2.LINE_AA)
    cv2.polylines(ground, [points], False, _ROUTE_RGB, 3, cv2.LINE_AA)
    if longest:
        stretch = points[max(longest.start - 1, 0) : longest.stop + 1]
        cv2.polylines(ground, [stretch], False, _PAPER_RGB, 11, cv2.LINE_AA)
        cv2.polylines(ground, [stretch], False, (255, 255, 255), 7, cv2.LINE_AA)
    for radius, colour in ((10, _PAPER_RGB), (8, _ROUTE_RGB)):
        cv2.circle(ground, points[0].tolist(), radius, colour, -1, cv2.LINE_AA)


def _draw_key(page: Image.Image, forecast: Forecast, gsd_m: float) -> None:
    pen, font = ImageDraw.Draw(page), ImageFont.load_default(17)
    x, y = float(_PAD_PX), page.height - _FOOT_PX + 22
    keys = [("good", _GOOD_RGB), ("weak", _WEAK_RGB), ("blind", _BLIND_RGB)]
    if forecast.route:
        keys.append(("route, from the dot", _ROUTE_RGB))
        keys += [("its longest blind stretch", (255, 255, 255))] if forecast.route.longest_blind() else []
    for name, colour in keys:
        pen.rectangle((x, y - 8, x + 16, y + 8), colour)
        pen.text((x + 24, y), name, "white", font, "lm")
        x += 48 + pen.textlength(name, font)
    pen.text((_PAD_PX, y + 30), f"{forecast.camera}. North is up.", "white", font, "lm")
    credits = "; ".join(forecast.outlook.area.manifest.credits)
    pen.text((_PAD_PX, y + 56), " ".join(credits[:300].split()), _GOOD_RGB, ImageFont.load_default(13), "lm")

    most_m = gsd_m * _NARROWEST_PX / 5
    decade_m = 10 ** math.floor(math.log10(most_m))
    bar_m = max(step * decade_m for step in (1, 2, 5) if step * decade_m <= most_m)
    right = page.width - _PAD_PX
    pen.line((right - bar_m / gsd_m, y, right, y), "white", 4)
    pen.text((right, y + 20), f"{bar_m:,g} m", "white", font, "rm")
