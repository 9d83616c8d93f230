"""The papers' networks at their published sizes: our engine and trainer beside plain PyTorch."""

import copy
import statistics
import tempfile
from itertools import chain
from pathlib import Path

import numpy as np
import torch
import torch.nn.functional as F
from datasets import FACES, PACKS, rows, seconds

from refresher import model_loader
from refresher.aging.edge_maps import renderer_input
from refresher.settings import Settings
from refresher.vision import sample_images
from refresher.vision.alignment import CropGeometry
from refresher_trainer import export, loop, prepare, presets
from refresher_trainer.dataset import FaceDataset
from refresher_trainer.jobs import bitrack, edge
from refresher_trainer.jobs.cycle import both_ways, paper_generator
from refresher_trainer.training_task import PixelRangeAdapter

FRAME = CropGeometry(256, *prepare.FRAMINGS["wide"])
BATCH = 4


def show(name, ours, theirs, note=""):
    print(
        f"| {name} | {ours * 1000:.0f} | {theirs * 1000:.0f} | {theirs / ours:.1f}x | {note} |",
        flush=True,
    )


def typical(work, repeats=3):
    work()
    return statistics.median(seconds(work) for _ in range(repeats))


def inference(name, network, inputs):
    """Seconds for each face, on our engine and in eager PyTorch, and the engine's precision."""
    export.export_graph(network, (torch.tensor(inputs[:2]),), scratch / f"{name}.onnx")
    engine = compiler.load(scratch / f"{name}.onnx", lambda: [inputs[:2]])
    with torch.no_grad():
        eager = typical(lambda: [network.eval()(torch.tensor(one[None])) for one in inputs])
    return typical(lambda: engine.run(inputs)) / len(inputs), eager / len(inputs), engine.precision


def plain_step(job, samples):
    """Algorithm 1 as it is written, in float32, with the same networks."""
    G, D = (
        copy.deepcopy(nets).to(memory_format=torch.contiguous_format) for nets in (job.G, job.D)
    )
    for module in chain(G.modules(), D.modules()):
        module.training = False  # Which selects PyTorch's own padding and instance norm.
    adam = {
        name: torch.optim.Adam(net.parameters(), 2e-4, (0.5, 0.999))
        for name, net in chain(G.items(), D.items())
    }

    def through(path, x):
        return x if len(path) == 1 else through(path[1:], G[path[:2]](x))

    def error(domain, x, target):
        return (D[domain]([x])[0] - target).square().mean()

    def update(loss, names):
        for name in names:
            adam[name].zero_grad()
        loss.backward()
        for name in names:
            adam[name].step()

    def step():
        for path in ("AB", "BC", "ABC"):
            ways = [(way, samples[way[0]]) for way in (path, path[::-1])]
            with torch.no_grad():
                fakes = [(way[-1], through(way, x)) for way, x in ways]
            update(
                sum(error(to, samples[to], 1) + error(to, fake, 0) for to, fake in fakes),
                {path[0], path[-1]},
            )
            D.requires_grad_(False)
            fakes = [(way, x, through(way, x)) for way, x in ways]
            update(
                sum(
                    error(way[-1], fake, 1) + 10 * F.l1_loss(through(way[::-1], fake), x)
                    for way, x, fake in fakes
                ),
                both_ways(path),
            )
            D.requires_grad_(True)

    return step


with tempfile.TemporaryDirectory() as folder:
    scratch = Path(folder)
    loaded = model_loader.load(Settings.load(scratch, pack=PACKS["opencv"], cache=scratch))
    compiler, crops = loaded.compiler, sample_images.batch(FRAME)[:BATCH]
    print("| Work | Ours, ms | PyTorch, ms | Ratio | Precision |\n|" + " --- |" * 5)

    hop = inference(
        "hop", PixelRangeAdapter(paper_generator(bitrack.PAPER), makes_images=True), crops
    )
    show("`bitrack`, two hops", 2 * hop[0], 2 * hop[1], hop[2])
    edges = np.abs(np.diff(crops, axis=3, append=0)) > 12
    maps = renderer_input(edges * 255, np.full((BATCH, 128), 128**-0.5))
    drawn = inference("renderer", edge.Renderer(edge.PAPER, 128), maps)
    show(
        "`edge`, translator and renderer",
        hop[0] + drawn[0],
        hop[1] + drawn[1],
        f"{hop[2]}, {drawn[2]}",
    )

    lines = [
        f"{FACES / 'fairface' / row['photo']},{row['age']}" for row in rows("fairface/val.csv")[:40]
    ]
    (scratch / "faces.csv").write_text("\n".join(["photo,age", *lines]))
    prepare.prepare(scratch / "faces.csv", scratch, FRAME, "FairFace", loaded)
    recipe = presets.recipe("bitrack", "paper", ["batch=1", "recompute=false"])
    job = presets.job("bitrack", recipe, FaceDataset(scratch), torch.device("cpu"), loaded)

    batch = {name: torch.tensor(crops[i : i + 1]) / 127.5 - 1 for i, name in enumerate("ABC")}

    def our_step():
        with loop.mixed_precision(job.device):
            job.iterate(*batch.values())

    plain = typical(plain_step(job, batch), 1)
    loop.keep_freed_memory()  # As `refresher train` does.
    show("BiTrackGAN training step, batch of 1", typical(our_step, 1), plain)
