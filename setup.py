from pathlib import Path

from setuptools import find_packages, setup

NAME = "geoloc_ros"


def shared(*folders: str) -> list[tuple[str, list[str]]]:
    """Each file under these folders, for the same place under share/geoloc_ros."""
    paths = [path for folder in folders for path in sorted(Path(folder).rglob("*.*")) if path.suffix != ".pyc"]
    return [(f"share/{NAME}/{path.parent}", [str(path)]) for path in paths]


setup(
    name=NAME,
    version="0.1.0",
    description="Fly without GPS by matching a camera against a map.",
    license="Apache-2.0",
    python_requires=">=3.10",
    packages=find_packages(include=[NAME, f"{NAME}.*"]),
    package_data={"": ["templates/*"]},
    data_files=[
        ("share/ament_index/resource_index/packages", [f"resource/{NAME}"]),
        (f"share/{NAME}", ["package.xml"]),
        *shared("launch", "config", "models"),
    ],
    install_requires=[
        "av>=14,<19",  # later ones have no metadata_errors
        "backports.zstd; python_version < '3.14'",
        "faiss-cpu",
        "jinja2",
        "lz4",
        "numba>=0.59",
        "numpy>=1.24",
        "onnx",
        "onnxruntime",
        "opencv-python-headless>=4.8,<5",
        "pillow>=11",
        "pydantic>=2",
        "pymavlink",
        "pyproj",
        "pyulog",
        "pyyaml",
        "rasterio>=1.4",
        "requests",
        "rich",
        "rosbags>=0.11",
        "safetensors",
        "scipy",
        "tensorboard",
        "timm>=1.0",
        "torch",
        "torchvision",
        "transforms3d>=0.4.2",
        "typer>=0.15",
    ],
    extras_require={
        "dev": [
            "hypothesis",
            "matplotlib",
            "mypy",
            "playwright",
            "pytest",
            "pytest-xdist>=3.8",
            "ruff",
            "types-PyYAML",
            "types-requests",
        ],
        "benchmark": ["kornia"],
    },
    entry_points={
        "console_scripts": [
            f"geoloc = {NAME}.cli.main:main",
            f"geoloc-train = {NAME}.cli.train:main",
            *(f"{node} = {NAME}.nodes.{node}:main" for node in ("localizer", "autopilot_bridge", "player")),
        ]
    },
)
