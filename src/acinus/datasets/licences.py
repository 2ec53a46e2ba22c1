"""The terms of the public data sets that state them, which models trained on them carry."""

from acinus.datasets.manifest import Manifest

_LICENCES = {"PANDA": "CC BY-NC-SA 4.0", "SICAPv2": "CC BY 4.0", "UT-Osteosarcoma": "CC BY 3.0"}


def data_licences(manifest: Manifest) -> dict[str, str]:
    return {name: own for name, own in _LICENCES.items() if name in manifest.layout.split(", ")}
