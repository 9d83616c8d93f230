"""The resizing that training uses on CUDA, checked on a CPU."""

import pytest


@pytest.mark.parametrize(("given", "size"), [(16, 5), (16, 16), (96, 41), (16, 24), (12, 48)])
def test_matrix_products_give_the_kernels_pixels_and_gradient(torch, given, size):
    from refresher_trainer.resizing import by_products, resized

    torch.manual_seed(0)
    x, slope = torch.rand(2, 3, given, given, requires_grad=True), torch.rand(2, 3, size, size)
    with torch.autocast("cpu", torch.bfloat16):
        found = by_products(x, size)
    expected = resized(x, size)
    assert torch.allclose(found, expected, atol=1e-5)
    assert torch.allclose(
        *(torch.autograd.grad(y, x, slope)[0] for y in (found, expected)), atol=1e-4
    )


def test_they_enlarge_as_the_kernel_does_and_keep_the_precision(torch):
    from refresher_trainer.resizing import by_products, enlarged

    x = torch.linspace(0, 1, 192).sin().view(1, 3, 8, 8)
    assert torch.allclose(by_products(x, 32), enlarged(x, 4), atol=1e-5)
    assert by_products(x.bfloat16(), 32).dtype == torch.bfloat16
