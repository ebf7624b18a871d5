"""A Gazebo Harmonic world of the ground, with its origin at the take-off point."""

import math
from collections.abc import Iterator
from itertools import product
from pathlib import Path

import jinja2
import numpy as np

from geoloc_ros.arrays import Array
from geoloc_ros.errors import InputError
from geoloc_ros.flights.images import encode_image
from geoloc_ros.geometry.geodesy import LocalFrame
from geoloc_ros.maps.build import Progress
from geoloc_ros.sim.folders import claim
from geoloc_ros.sim.ground import Ground
from geoloc_ros.sim.sitl import WORLD_FILE, WORLD_NAME
from geoloc_ros.sim.tiles import Window

_TILE_PX = 480
_APRON_PX = 16  # of the neighbours' pixels round each texture, so that filtering shows no seam
_MAX_TILES = 600  # over the whole imagery: 0.8 GB of textures
_FINEST_M = 0.006  # at the pad, where a camera 0.3 m up must still see something to track
_CELLS = 16  # along a tile's side on terrain
_LEVEL_M = 1.5  # round the pad the ground is made level, or a multicopter on a slope tips as it lifts

Tile = tuple[int, int, int]  # level, row, column


def write_world(
    folder: Path,
    ground: Ground,
    start: tuple[float, float] | None = None,
    progress: Progress = lambda stage, done, total: None,
) -> tuple[LocalFrame, float]:
    """Write `folder/world.sdf` about `start` (lat, lon), or the middle. Returns that and the textures' pixel size."""
    pad = np.array(ground.frame.to_local(*start)) if start else ground.grid.centre
    if not ground.holds(pad):
        raise InputError("The start lies outside the imagery. Give latitude, then longitude, of a place on it.")
    claim(folder)
    (folder / "tiles").mkdir(exist_ok=True)
    for old in [folder / WORLD_FILE, *folder.glob("tiles/tile_*")]:
        old.unlink(missing_ok=True)
    origin = LocalFrame(*ground.frame.to_geodetic(*map(float, pad)))
    elevation_m = float(ground.terrain.elevation(pad))
    level = max(0, math.ceil(math.log2(ground.grid.rows * ground.grid.columns / _TILE_PX**2 / _MAX_TILES) / 2))
    rows, columns = (range(-1, -(-side // _TILE_PX) + 1) for side in ground.level_grid(level).shape)
    tiles = sorted(tile for top in product([level], rows, columns) for tile in _refined(ground, top, pad))[::-1]
    names = [f"tile_{index}" for index in range(len(tiles))]
    for done, (name, (tile_level, row, column)) in enumerate(zip(names, tiles, strict=True)):
        window = Window(row * _TILE_PX, column * _TILE_PX, _TILE_PX, _TILE_PX)
        texture = ground.pixels(tile_level, window.grown(_APRON_PX))
        (folder / "tiles" / f"{name}.jpg").write_bytes(encode_image(texture))
        (folder / "tiles" / f"{name}.obj").write_text(_mesh(ground, tile_level, window, origin, elevation_m))
        progress("Tiles", done + 1, len(tiles))
    template = jinja2.Template((Path(__file__).parent / "templates/world.sdf.jinja").read_text(), trim_blocks=True)
    fields = {"name": WORLD_NAME, "origin": origin, "elevation_m": elevation_m, "hilly": ground.terrain.known}
    (folder / WORLD_FILE).write_text(template.render(tiles=names, **fields))
    return origin, ground.level_grid(level).gsd_m


def _refined(ground: Ground, tile: Tile, pad: Array) -> Iterator[Tile]:
    """A tile, or if it is near the pad its four quarters, and so on."""
    level, row, column = tile
    grid = ground.level_grid(level)
    apart = np.abs(grid.to_pixels(pad) / _TILE_PX - (column + 0.5, row + 0.5)).max()
    if apart > 1.2 or grid.gsd_m <= _FINEST_M:
        yield tile
        return
    for down, right in product((0, 1), repeat=2):
        yield from _refined(ground, (level - 1, 2 * row + down, 2 * column + right), pad)


def _mesh(ground: Ground, level: int, window: Window, origin: LocalFrame, elevation_m: float) -> str:
    """Wavefront OBJ, with x east, y north and z up from the origin."""
    # On terrain a skirt hangs from the edges, or the sky would show where a finer tile meets a coarser.
    steps = np.r_[-1, np.linspace(0, _TILE_PX, _CELLS + 1), _TILE_PX + 1] if ground.terrain.known else [0, _TILE_PX]
    cells, grid = len(steps) - 1, ground.level_grid(level)
    pixels = np.stack(np.meshgrid(steps, steps), -1).reshape(-1, 2)
    places = grid.window(*window).to_ground(pixels - 0.5)
    north, east = origin.to_local(*ground.frame.to_geodetic(*places.T))
    up = (ground.terrain.elevation(places) - elevation_m) * np.clip(np.hypot(north, east) / _LEVEL_M - 1, 0, 1)
    up -= ((pixels < 0) | (pixels > _TILE_PX)).any(1) * grid.gsd_m * _TILE_PX / _CELLS
    lines = [f"v {x:.4f} {y:.4f} {z:.4f}" for x, y, z in zip(east, north, up, strict=True)]
    lines += [f"vt {u:.6f} {1 - v:.6f}" for u, v in (pixels + _APRON_PX) / (_TILE_PX + 2 * _APRON_PX)]
    lines.append("vn 0 0 1")  # the imagery has the sun's shading in it already
    for row, column in product(range(cells), repeat=2):
        above, below = (line * (cells + 1) + column + 1 for line in (row, row + 1))
        for corners in ((above, below, below + 1), (above, below + 1, above + 1)):
            lines.append("f " + " ".join(f"{corner}/{corner}/1" for corner in corners))
    return "\n".join(lines) + "\n"
