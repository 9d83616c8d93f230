"""The two published methods are trained as their papers say."""

import shutil
from itertools import islice

import numpy as np
import pytest
from helpers import assert_builds, invoke

from refresher.aging import edge_maps

pytestmark = pytest.mark.shared


def weights(network):
    return sum(weight.numel() for weight in network.parameters())


def updates(job):
    """The networks that a step of each stage updates, in order. Nothing else may change."""
    from refresher_trainer import loop

    order, descend = [], job.descend

    def samples():
        groups = {name: each.param_groups[0]["params"] for name, each in job.optimisers.items()}
        return {name: [w.flatten()[:64].tolist() for w in group] for name, group in groups.items()}

    def watched(loss, names, **options):
        before = samples()
        descend(loss, names, **options)
        order.append(
            " ".join(sorted(name for name, now in samples().items() if now != before[name]))
        )

    job.descend = watched
    for stage in job.stages():
        with loop.mixed_precision(job.device):
            losses = stage.step(*next(loop.batches(job, stage)))
        assert all(loss.isfinite() for loss in losses.values())
    return order


ALGORITHM_1 = ["A B", "AB BA", "B C", "BC CB", "A C", "AB BA BC CB"]
NARROW = {"size": 64, "width": 4, "blocks": 1, "discriminator_width": 4}
NARROW_RENDERER = {
    "renderer_width": 4,
    "renderer_halvings": 2,
    "renderer_blocks": 1,
    "critic_width": 4,
}


@pytest.mark.parametrize("size", ["small", "paper"])
@pytest.mark.parametrize(("kind", "count"), [("", 6), ("-group-gan", 4), ("-cyclegan", 2)])
def test_each_bitrack_preset_follows_algorithm_1(start, size, kind, count):
    job = start("bitrack", size + kind, batch=1, size=64)
    assert updates(job) == ALGORITHM_1[:count]
    if size == "paper":
        assert (weights(job.G["AB"]), weights(job.D["A"])) == (11_378_179, 2_764_737)
        assert (job.groups.ages[0], job.groups.ages[-1]) == (25, 45)


@pytest.mark.thorough
def test_bitracks_paper_preset_runs_on_the_full_crop(start):
    assert updates(start("bitrack", "paper", batch=1)) == ALGORITHM_1


@pytest.mark.parametrize("size", [64, pytest.param(256, marks=pytest.mark.thorough)])
def test_edges_paper_preset_runs(start, random_vgg, size):
    job = start("edge", "paper", size=size)
    assert weights(job.renderer) / 1e6 == pytest.approx(182.45, abs=0.01)
    assert updates(job) == ["whole", "critics", "AB BA", "A B"]


def test_its_ablation_trains_the_renderer_alone(start, random_vgg):
    job = start("edge", "paper-no-interior", **NARROW, **NARROW_RENDERER)
    assert updates(job) == ["whole", "critics"]


@pytest.mark.parametrize(("model", "name"), [("bitrack", "AB"), ("edge", "renderer")])
def test_tensorrt_builds_each_paper_architecture(
    start, random_vgg, rtx, torch, tmp_path, model, name
):
    """`edge`'s translator is `bitrack`'s generator."""
    from refresher_trainer import export

    with torch.no_grad():
        network, inputs = start(model, "paper", batch=1).eval().product().graphs[name]
    (folder := tmp_path / "large").mkdir()
    export.export_graph(network, tuple(each[:2] for each in inputs), folder / "network.onnx")
    assert_builds(folder / "network.onnx", folder)
    shutil.rmtree(folder)


def test_the_local_enhancer_joins_a_trained_global_network_that_is_at_first_held(start, random_vgg):
    job = start("edge", "paper-no-interior", local_enhancer=True, **NARROW_RENDERER)
    assert [stage.name for stage in job.stages()] == ["global", "frozen", "renderer"]
    assert updates(job)[::2] == ["global", "local", "global local"]


@pytest.mark.parametrize("model", ["bitrack", "edge"])
def test_crops_too_small_or_tight_for_a_paper_preset_are_refused(prepared, model):
    result = invoke("train", model, prepared, "--out", "out", "--preset", "paper")
    assert result.exit_code and "--size 256 --framing wide" in result.stderr


def first_batch(job, stage=0):
    from refresher_trainer import loop

    return next(loop.batches(job, job.stages()[stage]))


def mean_square(scores, target):
    return ((scores - target) ** 2).mean().item()


def distance(a, b):
    return (a - b).abs().mean().item()


@pytest.mark.parametrize("path", ["AB", "BC", "ABC"])
def test_the_cycle_losses_are_the_equations_of_algorithm_1(start, path):
    job = start("bitrack", "paper", batch=2, identity_mapping_weight=5, **NARROW)
    job.descend = lambda *arguments: None
    G, samples = job.G, dict(zip("ABC", first_batch(job), strict=True))
    forth, back = {
        "AB": (G["AB"], G["BA"]),
        "BC": (G["BC"], G["CB"]),
        "ABC": (lambda x: G["BC"](G["AB"](x)), lambda x: G["BA"](G["CB"](x))),
    }[path]
    x, y = samples[path[0]], samples[path[-1]]
    D_X, D_Y = (
        lambda images, end=end: job.D[end].patches(images)[-1] for end in (path[0], path[-1])
    )
    expected = {
        f"D_{path}": mean_square(D_Y(y), 1)
        + mean_square(D_Y(forth(x)), 0)
        + mean_square(D_X(x), 1)
        + mean_square(D_X(back(y)), 0),
        f"G_{path}": mean_square(D_Y(forth(x)), 1) + mean_square(D_X(back(y)), 1),
        f"cycle_{path}": 10 * (distance(back(forth(x)), x) + distance(forth(back(y)), y)),
        f"same_{path}": 5 * (distance(forth(y), y) + distance(back(x), x)),
    }
    found = {name: loss.item() for name, loss in job.train_cg(path, x, y).items()}
    assert found == pytest.approx(expected, rel=1e-4)


def test_the_renderers_losses_are_pix2pixhds(start, random_vgg, torch):
    job = start("edge", "paper", **NARROW, **NARROW_RENDERER)
    job.descend = lambda *arguments, **options: None
    maps, real, twins = first_batch(job)
    fake = job.renderer.network(maps)
    expected = dict.fromkeys(["fooling", "matching", "perceptual", "critics"], 0)
    pairs = [torch.cat([maps, image], 1) for image in (fake, real)]
    for critic in job.critics:
        (*fake_layers, on_fake), (*real_layers, on_real) = map(critic, pairs)
        expected["fooling"] += mean_square(on_fake, 1)
        expected["matching"] += 5 * sum(map(distance, fake_layers, real_layers, strict=True))
        expected["critics"] += (mean_square(on_real, 1) + mean_square(on_fake, 0)) / 2
        pairs = list(map(torch.nn.AvgPool2d(3, 2, 1, count_include_pad=False), pairs))
    layers = map(distance, job.perception(fake), job.perception(real), strict=True)
    expected["perceptual"] = 10 * np.dot([1 / 32, 1 / 16, 1 / 8, 1 / 4, 1], list(layers))
    found = {name: loss.item() for name, loss in job.stages()[0].step(maps, real, twins).items()}
    assert (len(job.critics), len(fake_layers)) == (2, 4)
    assert found == pytest.approx(expected, rel=1e-4)


def test_recomputing_holds_less_and_learns_the_same(start, torch):
    def trained(recompute):
        job, held = start("bitrack", "paper", batch=1, recompute=recompute, **NARROW), []
        with torch.autograd.graph.saved_tensors_hooks(
            lambda x: held.append(x.numel()) or x, lambda x: x
        ):
            job.iterate(*first_batch(job))
        return sum(held), torch.cat([weight.flatten() for weight in job.G.parameters()])

    (much, plain), (little, recomputed) = trained(False), trained(True)
    assert little < much / 3 and torch.allclose(plain, recomputed, atol=1e-6)


@pytest.mark.parametrize("preset", ["paper", "small"])
@pytest.mark.parametrize("model", ["bitrack", "edge"])
def test_a_step_never_waits_for_its_device(start, request, torch, model, preset):
    """A tensor on the `meta` device has no values, so reading one, or mixing devices, fails."""
    from refresher_trainer import loop

    if (model, preset) == ("edge", "paper"):
        request.getfixturevalue("random_vgg")
    job = start(model, preset, "meta", batch=1, pool=1, matched=False, **NARROW)
    job.descend = lambda loss, names, **options: loss.backward(retain_graph=True)
    for stage in job.stages():
        for batch in islice(loop.batches(job, stage), 2):
            assert all(loss.is_meta for loss in stage.step(*batch).values())


@pytest.mark.parametrize("batch", [1, 2])
def test_the_fast_training_layers_equal_pytorchs_own(torch, batch):
    from refresher_trainer.networks import ResnetGenerator

    network, x = ResnetGenerator(3, 4, 2, 1).double(), torch.rand(batch, 3, 16, 20).double()
    results = []
    for training in (True, False):
        y = network.train(training)(x.requires_grad_())
        results.append([y, *torch.autograd.grad(y.square().sum(), [x, *network.parameters()])])
    assert all(torch.allclose(ours, theirs) for ours, theirs in zip(*results, strict=True))


def test_the_identity_map_is_the_vector_tiled_row_by_row():
    vector = np.linspace(-1, 1, 512, dtype="f")
    edges = np.zeros((1, 3, 256, 256))
    edges[0, 1, 5, 6] = 255
    (found,) = edge_maps.renderer_input(edges, vector[None])
    assert np.allclose(found[3].reshape(128, 512), vector * np.sqrt(512))
    assert found[:3, 5, 6].tolist() == [1, 1, 1] and found[:3].sum() == 3 * (2 - 256 * 256)


def test_interior_edges_are_coloured_rise_with_age_and_vanish_in_the_ablation(prepared):
    from refresher_trainer.dataset import FaceDataset

    faces = FaceDataset(prepared)
    red, none = (
        np.array(
            [
                edge_maps.edge_map(*face, (40, 90), colour)
                for face in zip(faces.crops, faces.array("contours"), strict=True)
            ]
        )
        for colour in (edge_maps.RED, edge_maps.BLACK)
    )
    interior = (red == edge_maps.RED).all(3)
    assert np.array_equal(none, red * ~interior[..., None])
    assert interior[faces.between(50, 99)].mean() > 1.1 * interior[faces.between(20, 29)].mean()


def test_the_renderer_is_never_told_a_faces_age_by_its_vector(start):
    job = start("edge", identity_noise=0, blank_share=0, batch=8)
    vectors = first_batch(job)[0][:, 3].flatten(1)[:, :128].numpy()
    young, old = (job.faces.array("vectors")[rows].mean(0) for rows in job.groups.rows)
    assert np.abs(vectors @ (old - young)).max() < 0.01 and vectors.std() == pytest.approx(
        1, abs=0.05
    )
