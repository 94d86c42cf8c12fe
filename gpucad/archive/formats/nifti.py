"""NIfTI-1 and NIfTI-2, plain or gzipped, as one file or a .hdr and .img pair."""

import re
from collections.abc import Iterator
from dataclasses import replace
from math import isfinite, nan, prod
from pathlib import Path

import numpy as np
from isal import igzip
from nibabel import Nifti1Header, Nifti1Image, Nifti2Header, Nifti2Image

from gpucad.archive.formats import GZIP_MAGIC
from gpucad.archive.formats.streams import Payload, decoded, read_blocks
from gpucad.archive.scan_file import DAMAGED, ScanFile, affine_of, spacing_of
from gpucad.arrays import Array, Floats, Pixels
from gpucad.errors import CaseError

_RAS_TO_LPS = np.diag([-1.0, -1.0, 1.0, 1.0])
_MM_PER_UNIT = {1: 1000.0, 3: 0.001}
_VECTOR_INTENTS = (1007, 2003, 2004)
_DCM2NIIX_NOTE = re.compile(rb"(\A|;)Time=\d+\.\d{3}")


def open_file(path: Path) -> ScanFile:
    """Read a NIfTI header. The array is transposed to (z, y, x), not reoriented."""
    payload = _payload(path)
    header = _header(payload)
    if header["magic"].item().startswith(b"ni"):
        payload = _payload(_image_file(path))
        payload = replace(payload, skip=header.get_data_offset())
    else:
        payload = replace(payload, skip=header.get_data_offset() or header.single_vox_offset)

    rank = int(header["dim"][0])
    sizes = [int(size) for size in header["dim"][1 : rank + 1]]
    if not 2 <= rank <= 7 or min(sizes) < 1:
        raise CaseError(DAMAGED, "its header states no valid size")
    cols, rows, depth, *rest = [*sizes, 1]
    # ITK stores colour as a vector along the fifth axis.
    planes = sizes[4] if rank == 5 and sizes[4] in (3, 4) else 1
    planes = planes if header["intent_code"] in _VECTOR_INTENTS else 1
    volumes = prod(rest) // planes
    shape = (depth * volumes, rows, cols)

    def blocks() -> Iterator[Array]:
        dtype = header.get_data_dtype()
        if dtype.names:
            yield from read_blocks(payload, (*shape, len(dtype.names)), np.dtype(np.uint8))
            return
        for values in read_blocks(payload, (planes * shape[0], rows, cols), dtype):
            values = _scaled(values, header)
            yield values if planes == 1 else np.moveaxis(values.reshape(planes, *shape), 0, -1)

    unit = _MM_PER_UNIT.get(int(header["xyzt_units"]) & 7, 1.0)
    x, y, z = (abs(float(step)) * unit for step in header["pixdim"][1:4])
    is_flat = rank == 2 or depth == 1 < volumes
    affine = _affine(header, unit)
    # dcm2niix stores the last row first. Of an image with no position, only its note shows that.
    is_flipped = affine is None and _DCM2NIIX_NOTE.search(header["descrip"].item())
    return ScanFile(
        shape,
        blocks,
        spacing=spacing_of(nan if is_flat else z, y, x),
        affine=affine,
        is_cine=volumes > 1,
        volumes=volumes,
        data_files=() if payload.path == path else (payload.path,),
        probe="bottom" if is_flipped else None,
    )


def nifti_bytes(values: Pixels, affine: Floats, volumes: int = 1) -> bytes:
    """Encode (slices, rows, cols) with an LPS affine as a .nii.gz file, the same on every run."""
    if volumes > 1:
        values = values.reshape(volumes, -1, *values.shape[1:])
    kind = Nifti1Image if max(values.shape) < 2**15 else Nifti2Image
    image = kind(values.T, _RAS_TO_LPS @ affine)
    image.set_qform(image.affine, "scanner")
    image.set_sform(_RAS_TO_LPS @ affine, "scanner")
    image.header.set_xyzt_units("mm")
    return igzip.compress(image.to_bytes(), mtime=0)


def _image_file(header: Path) -> Path:
    """Find the other half of a pair. Either half may be gzipped, or named in capitals."""
    stem = re.sub(r"(?i)\.hdr(\.gz)?\Z", "", header.name)
    ends = (".img", ".img.gz", ".IMG", ".IMG.GZ", ".IMG.gz")
    files = [header.with_name(stem + end) for end in ends]
    return next(filter(Path.is_file, files), files[0])


def _payload(path: Path) -> Payload:
    with path.open("rb") as file:
        return Payload(path, encoding="gzip" if file.read(2) == GZIP_MAGIC else "raw")


def _header(payload: Payload) -> Nifti1Header:
    with decoded(payload) as stream:
        head = stream.read(Nifti2Header.sizeof_hdr)
    kind = Nifti2Header if head[4:7] in (b"n+2", b"ni2") else Nifti1Header
    if len(head) < kind.sizeof_hdr:
        raise EOFError
    return kind(head[: kind.sizeof_hdr], "<" if head[0] else ">", check=False)


def _scaled(values: Array, header: Nifti1Header) -> Array:
    # The reference library reads a factor that is no number as 0, and a slope of 0 as no scaling.
    factors = (float(header["scl_slope"]), float(header["scl_inter"]))
    slope, intercept = (factor if isfinite(factor) else 0.0 for factor in factors)
    if not slope or (slope, intercept) == (1, 0):
        return values
    with np.errstate(all="ignore"):
        scaled = np.multiply(values, slope, dtype=np.result_type(values, np.float32))
        scaled += intercept
    return scaled


def _affine(header: Nifti1Header, unit: float) -> Floats | None:
    if header["sform_code"] <= 0 and header["qform_code"] <= 0:
        return None
    # The standard reads a qfac of 0 as 1, and nibabel refuses it.
    header["pixdim"][0] = -1 if header["pixdim"][0] < 0 else 1
    header["pixdim"][1:4] = np.abs(header["pixdim"][1:4])
    with np.errstate(all="ignore"):
        # Rounding can leave a half turn's quaternion a little longer than 1.
        parts = ("quatern_b", "quatern_c", "quatern_d")
        length = np.linalg.norm([float(header[part]) for part in parts])
        for part in parts if length > 1 else ():
            header[part] = header[part] / length
        affine = _RAS_TO_LPS @ header.get_best_affine() * unit
    return affine_of(affine[:3, :3].T, affine[:3, 3])
