"""The forms of an encoder that a map keeps. Making them needs torch and takes seconds, so they are cached."""

from collections.abc import Callable
from pathlib import Path
from types import ModuleType

from geoloc_ros.cache import cached
from geoloc_ros.retrieval.spec import EncoderSpec, Side

_SOURCES = ("colour.py", "encoder.py", "export.py")  # an export depends on these as much as on its weights


def _exported(name: str, checkpoint: Path, make: Callable[[ModuleType], bytes]) -> bytes:
    def import_and_make() -> bytes:
        from geoloc_ros.retrieval import export

        return make(export)

    key = [path.read_bytes() for path in (checkpoint, *(Path(__file__).with_name(source) for source in _SOURCES))]
    return cached(name, key, import_and_make)


def int8_model(checkpoint: Path, spec: EncoderSpec, side: Side) -> bytes:
    """One tower as ONNX, for a CPU."""
    if spec.shared and spec.colour_transfer != "drone":  # the towers do the same thing
        side = "drone"
    return _exported(f"{side}.onnx", checkpoint, lambda export: export.to_int8(export.load_tower(checkpoint, side)))


def half_weights(checkpoint: Path) -> bytes:
    """A checkpoint in half precision that needs nothing from the hub, for a GPU."""
    return _exported("half.safetensors", checkpoint, lambda export: export.to_half(checkpoint))
