"""The files under templates/, filled so that users' text stays text."""

import re
from pathlib import Path
from typing import Any

from jinja2 import Environment, FileSystemLoader, StrictUndefined

# XML has no way to write these. The surrogates stand for bytes of a file's name that are not UTF-8.
_UNWRITABLE = re.compile("[\x00-\x08\x0b\x0c\x0e-\x1f\ud800-\udfff\ufffe\uffff]")
_TEMPLATES = Environment(
    loader=FileSystemLoader(Path(__file__).parent / "templates"),
    autoescape=True,
    undefined=StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
)
_TEMPLATES.policies["json.dumps_kwargs"] = {"separators": (",", ":"), "allow_nan": False}


def render(template: str, path: Path, **values: Any) -> None:
    path.write_text(_UNWRITABLE.sub("\ufffd", _TEMPLATES.get_template(template).render(values)), encoding="utf-8")
