"""Find a pack's model files: in a folder, or on the hub."""

import sys
from contextlib import redirect_stdout
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from refresher.errors import RefresherError
from refresher.vision.detection import Detector, Scrfd, YuNet
from refresher.vision.recognition import Recogniser
from refresher_engines import Compiler, signature
from refresher_engines.cache import sha256

DEFAULT = "opencv"
HUB_TIMEOUT_SECONDS = 5
CONTOUR_OUTPUT_SIZES = (136, 3309)  # 68 points in 2D; 1,103 in 3D, of which the last 68 are ours.


@dataclass(frozen=True)
class HubFile:
    repository: str
    name: str
    sha256: str | None = None


YUNET = HubFile(
    "opencv/face_detection_yunet",
    "face_detection_yunet_2023mar_int8bq.onnx",
    "49f000ec501fef24739071fc7e68267d32209045b6822c0c72dce1da25726f10",
)
SFACE = HubFile(
    "opencv/face_recognition_sface",
    "face_recognition_sface_2021dec_int8bq.onnx",
    "fb143eea07838aa532d1c95df5f69899974ea0140e1fba05e94204be13ed74ee",
)
# AuraFace's own detector is under unclear terms, so its recogniser is paired with YuNet.
HUB_PACKS = {
    DEFAULT: (YUNET, SFACE),
    "auraface": (YUNET, HubFile("fal/AuraFace-v1", "glintr100.onnx")),
}
INSIGHTFACE_PACKS = ("buffalo_l", "buffalo_m", "buffalo_s", "buffalo_sc", "antelopev2")


@dataclass(frozen=True)
class Pack:
    name: str
    """What `locate` needs to find this pack again: its name, or its folder's full path."""
    detector_file: Path
    recogniser_file: Path
    contour_file: Path | None = None
    """A 68-point landmark model, which is only ever used to label training faces."""

    @cached_property
    def model(self) -> str:
        """Names the space that this pack's vectors live in."""
        return sha256(self.recogniser_file)[:16]

    @property
    def is_sface(self) -> bool:
        return self.recogniser_file.name.startswith("face_recognition_sface")

    def detector(self, compiler: Compiler) -> Detector:
        kind = YuNet if _is_yunet(self.detector_file) else Scrfd
        return kind(self.detector_file, compiler)

    def recogniser(self, compiler: Compiler) -> Recogniser:
        return Recogniser(self.recogniser_file, compiler, takes_raw_pixels=self.is_sface)


def locate(name: str, cache: Path) -> Pack:
    """The pack with this name, downloaded if need be, or the one in this folder."""
    if name in HUB_PACKS:
        return Pack(name, *_download(HUB_PACKS[name], cache / "packs" / name))
    if name in INSIGHTFACE_PACKS:
        return Pack(name, *_sort_files(_insightface_folder(name)))
    folder = Path(name).expanduser().resolve()
    if not folder.is_dir():
        known = ", ".join([*HUB_PACKS, *INSIGHTFACE_PACKS])
        raise RefresherError(f'the pack "{name}" is neither a folder nor one of {known}')
    return Pack(str(folder), *_sort_files(folder))


def has_68_points(model: Path) -> bool:
    inputs, outputs = signature(model)
    return inputs[0].shape[2:] == [192, 192] and outputs[0].shape[-1] in CONTOUR_OUTPUT_SIZES


def _is_yunet(file: Path) -> bool:
    return file.name.startswith("face_detection_yunet")


def _checked(path: Path, expected: str | None) -> Path:
    if expected and sha256(path) != expected:
        raise RefresherError(f"{path} is damaged: its SHA-256 should be {expected}. Replace it")
    return path


def _download(files: tuple[HubFile, HubFile], folder: Path) -> tuple[Path, Path]:
    for file in files:
        if (folder / file.name).exists():
            continue
        import huggingface_hub as hub

        try:
            # The download retries for a long time; this one request fails at once.
            url = hub.hf_hub_url(file.repository, file.name)
            hub.get_hf_file_metadata(url, timeout=HUB_TIMEOUT_SECONDS, token=False)
            hub.hf_hub_download(file.repository, file.name, local_dir=folder, token=False)
        except Exception as error:  # The hub client passes on whatever its HTTP library raises.
            wanted = "".join(f"\n  {hub.hf_hub_url(f.repository, f.name)}" for f in files)
            raise RefresherError(
                f"could not download the face models ({type(error).__name__}). "
                f"Put these files in {folder}, or in a folder named by REFRESHER_PACK:{wanted}"
            ) from error
        if file.sha256 and sha256(folder / file.name) != file.sha256:
            (folder / file.name).unlink()
            raise RefresherError(f"the download of {file.name} failed its SHA-256 check; try again")
    detector, recogniser = (_checked(folder / file.name, file.sha256) for file in files)
    return detector, recogniser


def _insightface_folder(name: str) -> Path:
    from insightface.utils import ensure_available

    try:
        with redirect_stdout(sys.stderr):  # It prints its progress, and our results go there.
            return Path(ensure_available("models", name))
    except Exception as error:
        raise RefresherError(
            f"could not download {name} ({type(error).__name__}). Unpack {name}.zip, from the "
            f"releases of deepinsight/insightface on GitHub, into ~/.insightface/models/{name}"
        ) from error


def _sort_files(folder: Path) -> tuple[Path, Path, Path | None]:
    """Tell the detector, recogniser and landmark model apart by their inputs and outputs."""
    if all((folder / file.name).exists() for file in (YUNET, SFACE)):
        files = [folder / YUNET.name, folder / SFACE.name]
        if set(folder.glob("*.onnx")) == set(files):  # The usual case needs no ONNX parser.
            return _checked(files[0], YUNET.sha256), _checked(files[1], SFACE.sha256), None

    roles: dict[str, list[Path]] = {"detector": [], "recogniser": [], "contour": []}
    # Some of insightface's archives unpack into a folder within the folder.
    for file in sorted(folder.glob("*.onnx")) or sorted(folder.glob("*/*.onnx")):
        try:
            inputs, outputs = signature(file)
            if _is_yunet(file) or len(outputs) in (9, 15):
                roles["detector"].append(file)
            elif inputs[0].shape[2:] == [112, 112] and len(outputs[0].shape) == 2:
                roles["recogniser"].append(file)
            elif has_68_points(file):
                roles["contour"].append(file)
        except Exception as error:  # Protobuf's errors have no useful base class.
            raise RefresherError(f"{file} is damaged or not an ONNX model; replace it") from error
    for role in ("detector", "recogniser"):
        if len(roles[role]) != 1:
            found = ", ".join(file.name for file in roles[role]) or "none"
            raise RefresherError(f"a pack needs exactly one {role}, but {folder} has {found}")
    return roles["detector"][0], roles["recogniser"][0], next(iter(roles["contour"]), None)
