"""XYZ, WMTS and WMS services, each as a list of levels of tiles."""

import math
import os
import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from urllib.parse import parse_qsl, quote, urlencode, urlsplit
from xml.etree import ElementTree
from xml.etree.ElementTree import Element

import pyproj

from geoloc_ros.errors import InputError
from geoloc_ros.maps.fetch.client import Client, host
from geoloc_ros.maps.fetch.presets import Provider
from geoloc_ros.maps.georeference import EARTH_RADIUS_M, parse_crs
from geoloc_ros.maps.tiles import Tiling

KEY_VARIABLE = "GEOLOC_TILE_KEY"
_XYZ_PX = 256
_WMS_PX = 1024  # few requests, and under the size at which servers refuse
_WMS_ZOOMS = 22
_WMTS_PIXEL_M = 0.00028  # the standard's scale denominators assume a screen pixel this wide
_FORMATS = ("image/jpeg", "image/png", "image/webp")
_NAMED_LAYERS = 8
# A pasted address may carry these from some other request. The rest, such as a key, is sent every time.
_OGC_PARAMETERS = {"service", "request", "version", "layer", "layers", "style", "styles", "format", "crs", "srs"}
_OGC_PARAMETERS |= {"bbox", "width", "height", "tilematrixset", "tilematrix", "tilerow", "tilecol"}


@dataclass(frozen=True)
class Level:
    """`size` is a tile's pixels as (width, height), and `span` the (columns, rows) that exist, if that is known."""

    zoom: int
    tiling: Tiling
    size: tuple[int, int]
    span: tuple[int, int] | None
    url: Callable[[int, int], str]  # of (column, row)


def levels(provider: Provider, client: Client) -> list[Level]:
    """An address with {z}, {x} and {y} is XYZ. Any other is asked for its capabilities."""
    url = re.sub("%7[Bb](.+?)%7[Dd]", r"{\1}", provider.url.strip())  # as a browser copies it
    if "{key}" in url:
        if not os.environ.get(KEY_VARIABLE):
            raise InputError(f"The address has {{key}}. Put the key in the environment variable {KEY_VARIABLE}.")
        url = url.replace("{key}", quote(os.environ[KEY_VARIABLE].strip(), safe=""))
    name = host(url)
    if "{" in url:
        return _xyz(url, provider.max_zoom)

    given = {key.lower(): value for key, value in parse_qsl(urlsplit(url).query)}
    layer = provider.layer or given.get("layers") or given.get("layer")
    first = given.get("service", "WMTS" if "wmts" in urlsplit(url).path.lower() else "WMS").upper()
    try:
        root = ElementTree.fromstring(client.get(_with(url, SERVICE=first, REQUEST="GetCapabilities")) or b"")
        if root.find("{*}Contents") is not None:
            return list(_wmts(root, url, layer))
        if root.find("{*}Capability") is not None:
            return _wms(root, url, layer)
    except (ElementTree.ParseError, ValueError, LookupError, ArithmeticError):
        pass
    raise InputError(
        f"{name} gave no WMS or WMTS capabilities that can be read. Give their address, with ?SERVICE=WMS or "
        "?SERVICE=WMTS, or an XYZ address with {z}, {x} and {y}."
    )


def _xyz(template: str, max_zoom: int) -> list[Level]:
    names = set(re.findall(r"{(.*?)}", template)) - {"s", "r"}
    if names not in ({"z", "x", "y"}, {"z", "x", "-y"}):
        raise InputError("An XYZ address needs {z}, {x} and {y} (or {-y} for TMS), and may have {key}. Correct it.")

    def url(zoom: int, column: int, row: int) -> str:
        return _fill(template, {"z": zoom, "x": column, "y": row, "-y": 2**zoom - 1 - row, "s": "a", "r": ""})

    size = (_XYZ_PX, _XYZ_PX)
    return [Level(z, Tiling.web_mercator(z), size, (2**z, 2**z), partial(url, z)) for z in range(max_zoom + 1)]


def _wmts(root: Element, url: str, name: str | None) -> Iterator[Level]:
    layers = {_text(layer, "Identifier"): layer for layer in root.iterfind("{*}Contents/{*}Layer")}
    name = _choose(list(layers), name)
    layer = layers[name]
    sets = {_text(each, "Identifier"): each for each in root.iterfind("{*}Contents/{*}TileMatrixSet")}
    links = {_text(link, "TileMatrixSet"): link for link in layer.iterfind("{*}TileMatrixSetLink")}
    set_name = min(links, key=lambda key: _code(_text(sets[key], "SupportedCRS")) != "EPSG:3857")
    code = _code(_text(sets[set_name], "SupportedCRS"))
    crs = parse_crs(code)
    unit = crs.axis_info[0].unit_conversion_factor
    unit_m = unit * EARTH_RADIUS_M if crs.is_geographic else unit
    served = {_text(limit, "TileMatrix") for limit in links[set_name].iterfind(".//{*}TileMatrixLimits")}

    styles = sorted(layer.iterfind("{*}Style"), key=lambda style: style.get("isDefault") != "true")
    fixed = {_text(each, "Identifier"): _text(each, "Default") for each in layer.iterfind("{*}Dimension")}
    fixed |= {"Layer": name, "Style": _text(styles[0], "Identifier") if styles else "", "TileMatrixSet": set_name}
    address = _wmts_address(layer, url, fixed)

    def tile(matrix: str, column: int, row: int) -> str:
        return _fill(address, {**fixed, "TileMatrix": matrix, "TileRow": row, "TileCol": column})

    for zoom, matrix in enumerate(sets[set_name].iterfind("{*}TileMatrix")):
        identifier = _text(matrix, "Identifier")
        if served and not served & {identifier, f"{set_name}:{identifier}"}:
            continue
        width, height, columns, rows = (
            int(_text(matrix, key)) for key in ("TileWidth", "TileHeight", "MatrixWidth", "MatrixHeight")
        )
        pixel = float(_text(matrix, "ScaleDenominator")) * _WMTS_PIXEL_M / unit_m
        left, top = [float(word) for word in _text(matrix, "TopLeftCorner").split()][:: -1 if _north_first(crs) else 1]
        if crs.is_geographic and abs(top) > 90:  # many servers write longitude first, against the standard
            left, top = top, left
        whole = math.isclose(pixel * width * columns * unit_m, math.tau * EARTH_RADIUS_M, rel_tol=1e-6)
        wrap = columns if whole else None
        tiling = Tiling(crs=code, left=left, top=top, width=pixel * width, height=pixel * height, wrap=wrap)
        yield Level(zoom, tiling, (width, height), (columns, rows), partial(tile, identifier))


def _wmts_address(layer: Element, url: str, fixed: dict[str, str]) -> str:
    """A template for tiles: the layer's own, or else a key-value request."""
    resources = [each for each in layer.iterfind("{*}ResourceURL") if each.get("resourceType") == "tile"]
    templates = {each.get("format", ""): each.get("template", "") for each in resources}
    if not templates:
        formats = [each.text or "" for each in layer.iterfind("{*}Format")]
        values = {key.upper(): f"{{{key}}}" for key in (*fixed, "TileMatrix", "TileRow", "TileCol")}
        return _with(url, SERVICE="WMTS", REQUEST="GetTile", VERSION="1.0.0", FORMAT=_format(formats), **values)
    ours, theirs = urlsplit(url), urlsplit(templates[_format(list(templates))])
    if theirs.hostname != ours.hostname:  # the key is for the host that the user named, and no other
        return theirs.geturl()
    theirs = theirs._replace(scheme=ours.scheme, netloc=ours.netloc)
    query = dict(parse_qsl(urlsplit(_with(url)).query)) | dict(parse_qsl(theirs.query, keep_blank_values=True))
    return theirs._replace(query=urlencode(query, safe="{}/:", quote_via=quote)).geturl()


def _wms(root: Element, url: str, name: str | None) -> list[Level]:
    layers = dict(_wms_layers(root.findall("{*}Capability")[0], []))
    name = _choose(list(layers), name)
    code = min(layers[name], key=lambda code: (code != "EPSG:3857", code not in ("EPSG:4326", "CRS:84")))
    crs, version = parse_crs(_code(code)), root.get("version", "1.3.0")
    modern = version >= "1.3"  # which renamed SRS, and took up each system's own order of axes
    image = _format([each.text or "" for each in root.iterfind(".//{*}GetMap/{*}Format")])

    def tile(tiling: Tiling, column: int, row: int) -> str:
        corner = tiling.transform(column, row, (1, 1))
        low, high = (corner.c, corner.f - tiling.height), (corner.c + tiling.width, corner.f)
        box = (*low[::-1], *high[::-1]) if modern and _north_first(crs) else (*low, *high)
        values = {"CRS" if modern else "SRS": code, "BBOX": ",".join(f"{value:.10f}" for value in box)}
        values |= {"LAYERS": name, "STYLES": "", "FORMAT": image, "WIDTH": str(_WMS_PX), "HEIGHT": str(_WMS_PX)}
        return _with(url, SERVICE="WMS", REQUEST="GetMap", VERSION=version, **values)

    def tiling(zoom: int) -> Tiling:
        if code == "EPSG:3857":
            return Tiling.web_mercator(zoom)
        if crs.is_geographic:
            return Tiling(crs=_code(code), left=-180, top=90, width=360 / 2**zoom, height=360 / 2**zoom, wrap=2**zoom)
        return Tiling(crs=_code(code), left=0, top=0, width=2 ** (25 - zoom), height=2 ** (25 - zoom))

    return [Level(z, tiling(z), (_WMS_PX, _WMS_PX), None, partial(tile, tiling(z))) for z in range(_WMS_ZOOMS)]


def _wms_layers(parent: Element, inherited: list[str]) -> Iterator[tuple[str, list[str]]]:
    """Each named layer with its coordinate systems, which it also inherits from those around it."""
    for layer in parent.iterfind("{*}Layer"):
        own = [each.text or "" for tag in ("CRS", "SRS") for each in layer.iterfind(f"{{*}}{tag}")]
        codes = inherited + " ".join(own).upper().split()
        if _text(layer, "Name"):
            yield _text(layer, "Name"), codes
        yield from _wms_layers(layer, codes)


def _choose(names: list[str], name: str | None) -> str:
    if name in names or (name is None and len(names) == 1):
        return name or names[0]
    alike = sorted(names, key=lambda each: (name or "ortho").lower() not in each.lower())
    raise InputError(f"Choose one of the service's {len(names)} layers with --layer, such as {alike[:_NAMED_LAYERS]}.")


def _format(offered: list[str]) -> str:
    return next((each for each in _FORMATS if each in offered), None) or offered[0]


def _code(name: str) -> str:
    """A coordinate system's name in OGC's many spellings, as PROJ knows it."""
    number = re.split("[:/]", name)[-1].upper()
    return {"84": "OGC:CRS84", "CRS84": "OGC:CRS84", "900913": "EPSG:3857"}.get(number, f"EPSG:{number}")


def _north_first(crs: pyproj.CRS) -> bool:
    first, second = crs.axis_info[:2]
    return first.direction == "north" and second.direction == "east"


def _text(parent: Element, tag: str) -> str:
    return (parent.findtext(f"{{*}}{tag}") or "").strip()


def _fill(template: str, values: dict[str, object]) -> str:
    known = {key.lower(): quote(str(value), safe=":") for key, value in values.items()}
    return re.sub(r"{(.*?)}", lambda found: known.get(found[1].lower(), found[0]), template)


def _with(url: str, **values: str) -> str:
    parts = urlsplit(url)
    kept = [pair for pair in parse_qsl(parts.query, keep_blank_values=True) if pair[0].lower() not in _OGC_PARAMETERS]
    return parts._replace(query=urlencode([*kept, *values.items()], safe="{}/:,", quote_via=quote)).geturl()
