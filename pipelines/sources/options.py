"""How to read sources: the user's options, and the named formats that preset them."""

from dataclasses import dataclass, replace

from worldtrace.schemas.errors import UserError

ROLES = ("id", "person", "time", "lon", "lat", "ele", "point", "mode", "place")
DATE_ORDERS = ("dmy", "mdy", "ymd")
GCJ02 = "gcj02"


@dataclass(frozen=True)
class Format:
    columns: str = ""
    timezone: str | None = None
    crs: str | None = None
    signature: tuple[str, ...] = ()  # header names by which it is recognised unasked
    n_title_lines: int = 0
    metres_per_ele: float = 1.0
    missing_ele: float | None = None
    polyline_step_s: int = 0  # if set, `point` holds a whole trip, with a fix this often
    is_visits: bool = False  # an id is a person, and a row may name a place


FORMATS = {
    "auto": Format(),
    "gpx": Format(),
    "table": Format(),
    "geolife": Format("lat=1,lon=2,ele=4,time=6+7", n_title_lines=6, metres_per_ele=0.3048, missing_ele=-777),
    "porto": Format("point=POLYLINE,time=TIMESTAMP", signature=("taxiid", "polyline"), polyline_step_s=15),
    "tdrive": Format("person,time,lon,lat", timezone="Asia/Shanghai"),
    "grab": Format(signature=("trjid", "rawlat", "rawlng")),
    "didi": Format("person,id,time,lon,lat", crs=GCJ02),
    "chicago": Format("lon,lat,time", crs="EPSG:32616"),
    "checkins": Format(is_visits=True),
    "calls": Format(is_visits=True),
    "foursquare": Format("person,place,_,_,lat,lon,_,time", is_visits=True),
    "worldtrace": Format(signature=("matchedlatitude", "matcheddistance", "osmwayid")),
    "osm-dump": Format(),
}


@dataclass(frozen=True)
class SourceOptions:
    """The options of `worldtrace ingest`, by the same names."""

    format: str = "auto"
    columns: str | None = None
    timezone: str | None = None
    crs: str | None = None
    dates: str | None = None

    def preset(self, name: str) -> SourceOptions:
        """These options, with what a named format fills in."""
        named = FORMATS[name]
        return replace(self, format=name, timezone=self.timezone or named.timezone, crs=self.crs or named.crs)

    @property
    def chosen_columns(self) -> dict[str, tuple[str, ...]]:
        """Per role, the names or numbers of the columns that the format or the user gave."""
        return _parse_columns(FORMATS[self.format].columns) | _parse_columns(self.columns or "")


def _parse_columns(text: str) -> dict[str, tuple[str, ...]]:
    chosen = {}
    for number, item in enumerate(text.split(","), 1):
        role, equals, names = (part.strip() for part in item.partition("="))
        role = {"x": "lon", "longitude": "lon", "y": "lat", "latitude": "lat"}.get(role.lower(), role.lower())
        if role in ("", "_") and not equals:
            continue
        if role not in ROLES:
            raise UserError(
                f"--columns: {role!r} is not one of {', '.join(ROLES)}. "
                "Write it as id=NAME,time=NAME,lon=NAME,lat=NAME, or list the roles in order, as id,time,lon,lat"
            )
        if role in chosen:
            raise UserError(f"--columns gives {role} twice; join two columns as {role}=A+B")
        chosen[role] = tuple(name.strip() for name in names.split("+") if name) if equals else (str(number),)
    return chosen
