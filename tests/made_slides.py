"""Small slide files in the layouts that scanners write."""

import csv
import io

import numpy as np
import pydicom
import tifffile
from PIL import Image
from pydicom.dataset import Dataset, FileMetaDataset
from pydicom.uid import ExplicitVRLittleEndian, VLWholeSlideMicroscopyImageStorage, generate_uid


def shrunk(pixels, factor):
    size = int(pixels.shape[1] / factor), int(pixels.shape[0] / factor)
    return np.asarray(Image.fromarray(pixels).resize(size, Image.Resampling.BOX))


def write_tiff(path, pixels, mpp=1.0, factors=(1,), **options):
    options = {"tile": (256, 256), "compression": "jpeg", "metadata": None} | options
    if mpp:
        options = {"resolution": (1e4 / mpp,) * 2, "resolutionunit": "CENTIMETER"} | options
    with tifffile.TiffWriter(path) as tiff:
        for factor in factors:
            level = pixels if factor == 1 else shrunk(pixels, factor)
            tiff.write(level, subfiletype=int(factor > 1), **options)
    return path


def write_ome(path, pixels, mpp=1.0, unit="µm", axes="YXS", factors=(), **options):
    sizes = {f"PhysicalSize{axis}": mpp for axis in "XY"}
    sizes |= {f"PhysicalSize{axis}Unit": unit for axis in "XY"}
    with tifffile.TiffWriter(path, ome=True) as tiff:
        tiff.write(pixels, subifds=len(factors), metadata={"axes": axes, **sizes}, **options)
        for factor in factors:
            tiff.write(shrunk(pixels, factor), subfiletype=1, **options)
    return path


def write_svs(path, pixels, label, mpp="1.0"):
    """As Aperio does: RGB JPEG tiles of 240 px, then a thumbnail, a level and a label."""
    head = "Aperio Image Library v11.2.1\n"
    tiled = {
        "tile": (240, 240),
        "compression": "jpeg",
        "compressionargs": {"outcolorspace": "rgb", "level": 90},
        "metadata": None,
    }
    with tifffile.TiffWriter(path) as tiff:
        tiff.write(pixels, description=f"{head}JPEG/RGB|Patient = Doe|MPP = {mpp}", **tiled)
        tiff.write(shrunk(pixels, 8), description=head, metadata=None)
        tiff.write(shrunk(pixels, 4), description=head, **tiled)
        tiff.write(label, description=f"{head}label", subfiletype=1, metadata=None)
    return path


def write_scn(path, pixels, offset):
    """A Leica slide at 1 µm/px, whose scan lies `offset` pixels into the glass."""
    height, width = pixels.shape[:2]
    xml = f"""<?xml version="1.0"?><scn xmlns="http://www.leica-microsystems.com/scn/2010/10/01">
    <collection sizeX="20000000" sizeY="20000000"><image><creationDate>2020</creationDate>
    <device model="m" version="1"/><pixels sizeX="{width}" sizeY="{height}">
    <dimension sizeX="{width}" sizeY="{height}" r="0" ifd="0"/></pixels>
    <view sizeX="{width}000" sizeY="{height}000" offsetX="{offset[0]}000" offsetY="{offset[1]}000"/>
    <scanSettings><objectiveSettings><objective>10</objective></objectiveSettings>
    <illuminationSettings><numericalAperture>0.4</numericalAperture>
    <illuminationSource>brightfield</illuminationSource></illuminationSettings></scanSettings>
    </image></collection></scn>"""
    return write_tiff(path, pixels, description=xml)


def write_mrxs(path, pixels):
    """A MIRAX slide of one level at 1 µm/px, with its side folder."""
    folder = path.with_suffix("")
    folder.mkdir(parents=True)
    Image.new("RGB", (8, 8)).save(path, "JPEG")
    down, across = (side // 256 for side in pixels.shape[:2])
    blob, records = io.BytesIO(), []
    for index, (row, column) in enumerate(np.ndindex(down, across)):
        start = blob.tell()
        tile = pixels[row * 256 : (row + 1) * 256, column * 256 : (column + 1) * 256]
        Image.fromarray(tile).save(blob, "JPEG", quality=92)
        records += [index, start, blob.tell() - start, 0]
    (folder / "Data0000.dat").write_bytes(blob.getvalue())
    head = b"01.02" + b"0" * 32
    at = len(head)
    pointers = [at + 8, 0, at + 12, 0, at + 20, down * across, 0]
    (folder / "Index.dat").write_bytes(head + np.array(pointers + records, "<i4").tobytes())
    settings = f"""[GENERAL] SLIDE_VERSION=01.03 SLIDE_ID={"0" * 32} IMAGENUMBER_X={across}
    IMAGENUMBER_Y={down} OBJECTIVE_MAGNIFICATION=10 CameraImageDivisionsPerSide=1
    [HIERARCHICAL] HIER_COUNT=1 NONHIER_COUNT=1 INDEXFILE=Index.dat HIER_0_NAME=Slide~zoom~level
    HIER_0_COUNT=1 HIER_0_VAL_0_SECTION=L0 NONHIER_0_NAME=Other NONHIER_0_COUNT=1
    NONHIER_0_VAL_0=Other [DATAFILE] FILE_COUNT=1 FILE_0=Data0000.dat
    [L0] OVERLAP_X=0 OVERLAP_Y=0 MICROMETER_PER_PIXEL_X=1 MICROMETER_PER_PIXEL_Y=1
    IMAGE_FORMAT=JPEG IMAGE_FILL_COLOR_BGR=16777215 DIGITIZER_WIDTH=256 DIGITIZER_HEIGHT=256
    IMAGE_CONCAT_FACTOR=0"""
    (folder / "Slidedat.ini").write_text("\n".join(settings.split()).replace("~", " "))
    return path


def write_dicom_series(folder, pixels, prefix="level"):
    """One file a level, at 1 and 4 µm/px. The names have no extension, as scanners' often lack."""
    folder.mkdir(parents=True, exist_ok=True)
    series = generate_uid()
    for factor in (1, 4):
        level = shrunk(pixels, factor)
        frames = level.reshape(-1, 128, level.shape[1] // 128, 128, 3).swapaxes(1, 2)
        image, measures, shared = Dataset(), Dataset(), Dataset()
        measures.PixelSpacing = [factor / 1000] * 2
        shared.PixelMeasuresSequence = [measures]
        image.file_meta = FileMetaDataset()
        image.file_meta.TransferSyntaxUID = ExplicitVRLittleEndian
        image.SOPClassUID = VLWholeSlideMicroscopyImageStorage
        image.SOPInstanceUID, image.SeriesInstanceUID = generate_uid(), series
        image.ImageType = ["ORIGINAL", "PRIMARY", "VOLUME", "NONE"]
        image.set_pixel_data(frames.reshape(-1, 128, 128, 3), "RGB", 8)
        image.TotalPixelMatrixRows, image.TotalPixelMatrixColumns = level.shape[:2]
        image.DimensionOrganizationType = "TILED_FULL"
        image.SharedFunctionalGroupsSequence = [shared]
        pydicom.dcmwrite(folder / f"{prefix}{factor}", image, enforce_file_format=True)
    return folder


def damage_tile(path, x, y, level=0, keep=0.0):
    """Overwrite the stored tile under a point of a level, but for a leading share of its bytes."""
    with tifffile.TiffFile(path) as tiff:
        page = tiff.pages[level]
        index = y // page.tilelength * -(-page.imagewidth // page.tilewidth) + x // page.tilewidth
        offset, length = page.dataoffsets[index], page.databytecounts[index]
    kept = int(length * keep)
    with path.open("r+b") as file:
        file.seek(offset + kept)
        file.write((b"\xff\xd9" * length)[: length - kept])


def read_csv(path):
    with path.open(encoding="utf-8", newline="") as file:
        return list(csv.DictReader(file))
