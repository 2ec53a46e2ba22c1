"""Acinus grades prostate biopsies, and trains the models that do it. Research software only.

Names load on first use, so that importing the package, and the command line, start at once.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from acinus.errors import AcinusError as AcinusError
from acinus.version import __version__ as __version__

if TYPE_CHECKING:
    from acinus.analysis.analyse import analyse as analyse
    from acinus.analysis.result import Analysis as Analysis
    from acinus.batch.grade import grade as grade
    from acinus.datasets.check import check_data as check_data
    from acinus.datasets.phantom.slides import write_phantom as write_phantom
    from acinus.datasets.read import read_manifest as read_manifest
    from acinus.evaluation.compare import compare as compare
    from acinus.evaluation.evaluate import evaluate as evaluate
    from acinus.evaluation.predict import predict as predict
    from acinus.evaluation.probing import Probes as Probes
    from acinus.evaluation.result import Evaluation as Evaluation
    from acinus.export.formats import write_export as write_export
    from acinus.export.outputs import write_outputs as write_outputs
    from acinus.models.build import build_model as build_model
    from acinus.models.folder import load_model as load_model
    from acinus.slides.annotations.outlines import read_annotations as read_annotations
    from acinus.slides.slide import open_slide as open_slide
    from acinus.slides.tiles import tile_slide as tile_slide
    from acinus.training.cribriform import train_cribriform as train_cribriform
    from acinus.training.dino import train_dino as train_dino
    from acinus.training.embed import embed as embed
    from acinus.training.grader import train_grader as train_grader
    from acinus.training.probe import probe as probe
    from acinus.training.segmenter import train_segmenter as train_segmenter
    from acinus.training.tile_sets import make_tiles as make_tiles
    from acinus.training.tiles import train_tiles as train_tiles
    from acinus.workstation.backup import back_up as back_up
    from acinus.workstation.backup import restore as restore
    from acinus.workstation.quality.training_set import export_training_set as export_training_set
    from acinus.workstation.store.station import open_workstation as open_workstation
    from acinus.workstation.store.trail import verify_audit as verify_audit
    from acinus.workstation.web.server import serve as serve

_HOMES = {
    "Analysis": "analysis.result",
    "Evaluation": "evaluation.result",
    "Probes": "evaluation.probing",
    "analyse": "analysis.analyse",
    "back_up": "workstation.backup",
    "build_model": "models.build",
    "check_data": "datasets.check",
    "compare": "evaluation.compare",
    "embed": "training.embed",
    "evaluate": "evaluation.evaluate",
    "export_training_set": "workstation.quality.training_set",
    "grade": "batch.grade",
    "load_model": "models.folder",
    "make_tiles": "training.tile_sets",
    "open_slide": "slides.slide",
    "open_workstation": "workstation.store.station",
    "predict": "evaluation.predict",
    "probe": "training.probe",
    "read_annotations": "slides.annotations.outlines",
    "read_manifest": "datasets.read",
    "restore": "workstation.backup",
    "serve": "workstation.web.server",
    "tile_slide": "slides.tiles",
    "train_cribriform": "training.cribriform",
    "train_dino": "training.dino",
    "train_grader": "training.grader",
    "train_segmenter": "training.segmenter",
    "train_tiles": "training.tiles",
    "verify_audit": "workstation.store.trail",
    "write_export": "export.formats",
    "write_outputs": "export.outputs",
    "write_phantom": "datasets.phantom.slides",
}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'acinus' has no attribute {name!r}")
    return getattr(import_module(f"acinus.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return sorted([*_HOMES, "AcinusError", "__version__"])
