"""PyTorch's tensors mean the same to a kernel as to PyTorch, and autograd learns what a kernel writes."""

import numpy as np
import pytest

import rtcx_lab as rtcx
from rtcx_lab.algorithms import segmented_reduce

torch = pytest.importorskip("torch")

SOURCE = """
#include <cuda_bf16.h>
__device__ float *target, *origin, weights[2];
__global__ void copy(float* x, float* y) { *y = *x; }
__global__ void brain(const __nv_bfloat16* x, float* y) { *y = *x; }
__global__ void pair(const float2* x, float* y) { *y = x->y; }
__global__ void quad(float4* x) { x->x = 1; }
__global__ void table(float** from, float** to) { *to[0] = *from[0]; }
__global__ void overlap(float* a, float* b, float* c) { a[1] = 1; b[1] = 2; c[0] = a[1] + a[2]; }
__global__ void length(const float* begin, const float* end, float* y) { *y = end - begin; }
__global__ void through() { *target = *origin; }
__global__ void idle() {}
__global__ void overrun(float* x) { x[0] = 1; x[100] = 1; }
"""


@pytest.fixture
def kernels(device):
    return rtcx.link([rtcx.compile(SOURCE)])


@pytest.fixture
def tensor(device):
    return lambda *values, **more: torch.tensor(values, device="cuda" if device.name == "gpu" else "cpu", **more)


@pytest.fixture(params=["ordinary", "simulate", "guarded"])
def form(request):
    return lambda kernel: kernel if request.param == "ordinary" else getattr(kernel, request.param)


def test_lazily_negated_and_conjugated_tensors(kernels, form, tensor):
    z, y = tensor(1 + 2j).conj(), tensor(0.0)
    for wrap in (lambda x: x, rtcx.pointer):
        with pytest.raises(rtcx.ArgumentError, match=r"x.resolve_neg\(\)"):
            form(kernels.copy)[1, 1](wrap(z.imag), y)
        with pytest.raises(rtcx.ArgumentError, match=r"x.resolve_conj\(\)"):
            form(kernels.pair)[1, 1](wrap(z), y)
    form(kernels.copy)[1, 1](z.imag.resolve_neg(), y)
    assert y.item() == -2
    form(kernels.pair)[1, 1](z.resolve_conj(), y.zero_())
    assert y.item() == -2


def test_a_variable_takes_a_tensors_values(kernels, tensor):
    kernels.globals["weights"] = tensor(1.0, 0.0, 2.0, requires_grad=True)[::2]
    assert kernels.globals["weights"].tolist() == [1, 2]
    with pytest.raises(rtcx.ArgumentError, match="resolve_neg"):
        kernels.globals["weights"] = tensor(1j, 2j).conj().imag


def test_parameters_bfloat16_and_inference_tensors(kernels, form, tensor):
    with torch.inference_mode():
        y = tensor(0.0)
    form(kernels.copy)[1, 1](torch.nn.Parameter(tensor(1.0)), y)
    assert y.item() == 1
    form(kernels.brain)[1, 1](tensor(2.5, dtype=torch.bfloat16), y)
    assert y.item() == 2.5


def test_tensors_that_no_kernel_can_read(kernels, tensor):
    freed = tensor(1.0, 2.0)[1:]
    freed.untyped_storage().resize_(0)
    for value, message in (
        (tensor(1.0).to_sparse(), "needs a dense tensor"),
        (torch.empty(1, device="meta"), "on the meta device"),
        (freed, "no memory of its own"),
        (tensor(1.0).expand(2), r"Use x.contiguous\(\)"),
        (tensor(1.0).view(torch.bits16), "no C\\+\\+ type"),
        (tensor(1.0).double(), r"Use x.to\(torch.float32\)"),
    ):
        with pytest.raises(rtcx.ArgumentError, match=message):
            kernels.copy[1, 1](value, tensor(0.0))
    with pytest.raises(rtcx.ArgumentError, match="cannot be shared"):
        torch.vmap(lambda row: kernels.copy[1, 1](row, row))(tensor([1.0]))


def test_a_view_is_as_aligned_as_its_offset(kernels, form, tensor):
    x = tensor(*[0.0] * 9)
    with pytest.raises(rtcx.ArgumentError, match="multiple of 16"):
        form(kernels.quad)[1, 1](x[1:5])
    form(kernels.quad)[1, 1](x[4:8])
    assert x[4].item() == 1


def test_views_of_one_tensor_share_its_memory(kernels, form, tensor):
    x, y = tensor(*[0.0] * 200), tensor(0.0)
    form(kernels.overlap)[1, 1](x, x[1:], x[3:4])
    assert x[:4].tolist() == [0, 1, 2, 3]
    for end, length in ((x[150:], 148), (x[200:], 198)):
        form(kernels.length)[1, 1](x[2:4], end, y)
        assert y.item() == length


class Saved:
    """A tensor that a backward pass needs as it is."""

    def __init__(self, tensor):
        self.leaf = tensor(2.0, requires_grad=True)
        self.value = self.leaf * 1
        self.loss = (self.value * self.value).sum()

    def is_known_to_be_written(self):
        try:
            self.loss.backward()
        except RuntimeError as error:
            assert "modified by an inplace operation" in str(error)
            return True
        assert self.leaf.grad.item() == 4
        return False


@pytest.mark.parametrize("wrap", [lambda x: x, torch.detach, lambda x: x[:1], rtcx.pointer])
def test_autograd_learns_of_writes_and_not_of_reads(kernels, form, tensor, wrap):
    read, written = Saved(tensor), Saved(tensor)
    form(kernels.copy)[1, 1](wrap(read.value), wrap(written.value))
    assert (read.is_known_to_be_written(), written.is_known_to_be_written()) == (False, True)


def test_autograd_learns_of_writes_through_a_table(kernels, form, tensor):
    read, written = Saved(tensor), Saved(tensor)
    form(kernels.table)[1, 1]([read.value], [written.value])
    assert (read.is_known_to_be_written(), written.is_known_to_be_written()) == (False, True)


def test_autograd_learns_of_writes_through_a_variable(device, kernels, form, tensor):
    launch = form(kernels.through)[1, 1]
    kernels.globals["origin"] = kernels.globals["target"] = device.array([0], "float32")
    launch()
    read, written = Saved(tensor), Saved(tensor)
    kernels.globals["origin"], kernels.globals["target"] = read.value, written.value

    def autograd_sees(kernel_launch):
        loss = (tensor(1.0, requires_grad=True) * written.value.detach()).sum()
        kernel_launch()
        try:
            loss.backward()
        except RuntimeError as error:
            return "modified by an inplace operation" in str(error)
        return False

    assert [autograd_sees(each) for each in (form(kernels.idle)[1, 1], launch, launch)] == [False, True, True]
    assert (read.is_known_to_be_written(), written.is_known_to_be_written()) == (False, True)


def test_a_refused_launch_writes_nothing_and_a_faulting_one_may(kernels, tensor):
    untouched, written = Saved(tensor), Saved(tensor)
    with pytest.raises(rtcx.ArgumentError):
        kernels.overlap[1, 1](untouched.value, "b", None)
    with pytest.raises(rtcx.KernelFault):
        kernels.overrun.simulate[1, 1](written.value)
    assert (untouched.is_known_to_be_written(), written.is_known_to_be_written()) == (False, True)


def test_a_variables_tensor_that_has_moved_is_refused(kernels, tensor):
    kernels.globals["origin"] = kernels.globals["target"] = x = tensor(1.0)
    x.resize_(1 << 20)
    with pytest.raises(rtcx.ArgumentError, match="has since been resized"):
        kernels.through[1, 1]()


def test_a_tensor_and_the_numpy_array_under_it_alias(kernels):
    x = np.zeros(4, "float32")
    kernels.overlap.simulate[1, 1](x, torch.from_numpy(x[1:]), torch.from_numpy(x)[3:])
    assert x.tolist() == [0, 1, 2, 3]


def test_a_reduction_tells_autograd_of_its_output_alone(tensor):
    read, written = Saved(tensor), Saved(tensor)
    segmented_reduce(read.value, tensor(0, 1), out=written.value)
    assert (read.is_known_to_be_written(), written.is_known_to_be_written()) == (False, True)
    with pytest.raises(rtcx.ArgumentError, match="resolve_neg"):
        segmented_reduce(tensor(1j, 2j).conj().imag, tensor(0, 2))
    with pytest.raises(rtcx.ArgumentError, match="values needs a dense tensor"):
        segmented_reduce(tensor(1.0, 2.0).to_sparse(), tensor(0, 2))
