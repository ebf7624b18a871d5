"""Openly licensed national orthophotos, and worldwide elevation."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Provider:
    """`finest_m` is the imagery's own pixel: finer tiles would only be enlarged. `max_zoom` is the last one served."""

    url: str
    credit: str = ""
    layer: str | None = None
    finest_m: float = 0.0
    max_zoom: int = 22


_GET_TILE = "SERVICE=WMTS&REQUEST=GetTile&VERSION=1.0.0&FORMAT=image/jpeg&TILEMATRIX={z}&TILEROW={y}&TILECOL={x}"

IMAGERY = {
    "austria": Provider(
        "https://mapsneu.wien.gv.at/basemap/bmaporthofoto30cm/normal/google3857/{z}/{y}/{x}.jpeg",
        "Datenquelle: basemap.at, CC BY 4.0",
        finest_m=0.3,
        max_zoom=19,
    ),
    "france": Provider(
        f"https://data.geopf.fr/wmts?LAYER=ORTHOIMAGERY.ORTHOPHOTOS&STYLE=normal&TILEMATRIXSET=PM&{_GET_TILE}",
        "IGN, BD ORTHO, Licence Ouverte 2.0",
        finest_m=0.2,
        max_zoom=19,
    ),
    "netherlands": Provider(
        "https://service.pdok.nl/hwh/luchtfotorgb/wmts/v1_0/Actueel_ortho25/EPSG:3857/{z}/{x}/{y}.jpeg",
        "Beeldmateriaal Nederland through PDOK, CC BY 4.0",
        finest_m=0.25,
        max_zoom=19,
    ),
    "spain": Provider(
        "https://www.ign.es/wmts/pnoa-ma?LAYER=OI.OrthoimageCoverage&STYLE=default"
        f"&TILEMATRIXSET=GoogleMapsCompatible&{_GET_TILE}",
        "PNOA, Instituto Geográfico Nacional de España, CC BY 4.0",
        finest_m=0.25,
        max_zoom=19,
    ),
    "usa": Provider(
        "https://imagery.nationalmap.gov/arcgis/services/USGSNAIPImagery/ImageServer/WMSServer",
        "USDA NAIP through the USGS National Map, public domain",
        layer="USGSNAIPImagery:NaturalColor",
        finest_m=0.6,
    ),
}

WORLD_ELEVATION = "terrain-tiles"
ELEVATION = {
    WORLD_ELEVATION: Provider(
        "https://s3.amazonaws.com/elevation-tiles-prod/terrarium/{z}/{x}/{y}.png",
        "Elevation: Mapzen Terrain Tiles, from the sources in github.com/tilezen/joerd/blob/master/docs/attribution.md",
        max_zoom=15,
    ),
}
