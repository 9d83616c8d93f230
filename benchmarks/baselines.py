"""What a user would run instead. Each returns a function that takes one photo's path."""

import contextlib
import io
import warnings

import cv2
from datasets import PACKS

from refresher.vision import model_packs

warnings.simplefilter("ignore", FutureWarning)


def opencv_loop(sface):
    """OpenCV's documented loop, detecting at 320 px. It needs SFace's weights unpacked first."""
    detector = cv2.FaceDetectorYN.create(
        str(PACKS["opencv"] / model_packs.YUNET.name), "", (320, 320), 0.6
    )
    recogniser = cv2.FaceRecognizerSF.create(str(sface), "")

    def embed(path):
        image = cv2.imread(str(path))
        scale = min(1, 320 / max(image.shape))
        small = cv2.resize(image, None, fx=scale, fy=scale)
        detector.setInputSize(small.shape[1::-1])
        faces = detector.detect(small)[1]
        if faces is None:
            return None
        return recogniser.feature(recogniser.alignCrop(image, faces[faces[:, 2].argmax()] / scale))[
            0
        ]

    return embed


def stock_insightface():
    from insightface.app import FaceAnalysis

    with contextlib.redirect_stdout(io.StringIO()):
        analysis = FaceAnalysis(
            str(PACKS["insightface-mini"]), allowed_modules=["detection", "recognition"]
        )
        analysis.prepare(-1)
    return analysis


def insightface_loop():
    analysis = stock_insightface()
    return lambda path: analysis.get(cv2.imread(str(path)))


def reference_script():
    """insightface, a paper-size CycleGAN generator in eager PyTorch, and insightface again."""
    import torch

    from refresher_trainer.networks import ResnetGenerator

    analysis, generator = stock_insightface(), ResnetGenerator(3, 64, 2, 9).eval()

    def refresh(path):
        image = cv2.imread(str(path))
        for face in analysis.get(image)[:1]:
            left, top, right, bottom = face.bbox.clip(0).astype(int)
            region = image[top:bottom, left:right]
            crop = (
                torch.from_numpy(cv2.resize(region, (256, 256))).permute(2, 0, 1)[None] / 127.5 - 1
            )
            with torch.no_grad():
                aged = ((generator(crop)[0] + 1) * 127.5).byte().permute(1, 2, 0).numpy()
            region[:] = cv2.resize(aged, region.shape[1::-1])
            analysis.get(image)

    return refresh
