"""Tensors that hold real values on the host, say that they are on cuda:0, and follow CUDA's rules about the host."""

from contextlib import contextmanager

import torch
import torch.nn.functional as F
from torch.overrides import TorchFunctionMode
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves, tree_map, tree_map_only

aten = torch.ops.aten
CUDA = torch.device("cuda", 0)
STAND_IN = torch.device("lazy", 0)  # what torch's C++ sees, since a CPU build's autograd refuses "cuda"

TAKE_HOST_INDICES = (aten.index, aten.index_put, aten.index_put_, aten._index_put_impl_)
READ_VALUES = (aten._local_scalar_dense, aten.nonzero, aten._unique2, aten.equal, aten.masked_select, aten.bincount)
AUTOCAST_DOWN = {F.linear, F.scaled_dot_product_attention, torch.matmul, torch.Tensor.matmul, torch.bmm}
AUTOCAST_UP = {F.layer_norm, F.softmax, torch.softmax, torch.Tensor.softmax, torch.Tensor.log_softmax}


class GpuTensor(torch.Tensor):
    __torch_function__ = torch._C._disabled_torch_function_impl
    device = CUDA
    is_cuda = True

    def __new__(cls, values):
        layout = values.shape, values.stride(), values.storage_offset()
        tensor = torch.Tensor._make_wrapper_subclass(cls, *layout, dtype=values.dtype, device=STAND_IN)
        tensor.on_host = values
        return tensor

    @classmethod
    def __torch_dispatch__(cls, operator, types, args=(), kwargs=None):
        return run_operator(operator, args, kwargs or {})

    def data_ptr(self):
        return self.on_host.data_ptr()

    def untyped_storage(self):
        return self.on_host.untyped_storage()

    def tolist(self):
        return self.cpu().tolist()

    def numpy(self):
        raise TypeError("can't convert cuda:0 device type tensor to numpy")

    def __repr__(self):
        return f"GpuTensor({self.on_host})"

    def __reduce_ex__(self, protocol):
        return self.detach().cpu().__reduce_ex__(protocol)


class Graph:
    """Replays the recorded operators on the recorded buffers, with the Python numbers that the capture saw."""

    capturing = None

    def __init__(self):
        self.operations, self.overwritten = [], []

    def replay(self):
        with torch._C._DisableTorchDispatch(), torch._C.DisableTorchFunction(), torch.no_grad():
            for operator, args, kwargs, buffers in self.operations:
                for buffer, result in zip(tree_leaves(buffers), tree_leaves(operator(*args, **kwargs)), strict=True):
                    if buffer is not None and buffer is not result:
                        buffer.copy_(result)


@contextmanager
def capture(graph, *_, **__):
    """A real capture runs nothing, so whatever this one writes into an existing tensor is undone."""
    Graph.capturing = graph
    try:
        yield
    finally:
        Graph.capturing = None
        for tensor, values in reversed(graph.overwritten):
            tensor.copy_(values)


def run_operator(operator, args, kwargs):
    tensors = [leaf for leaf in tree_leaves((args, kwargs)) if isinstance(leaf, torch.Tensor)]
    reads_gpu = any(isinstance(tensor, GpuTensor) for tensor in tensors)
    target = kwargs.get("device")
    writes_gpu = reads_gpu if target is None else target.type == STAND_IN.type
    if not reads_gpu and not writes_gpu:
        return operator(*args, **kwargs)

    reads_host = any(not isinstance(tensor, GpuTensor) and tensor.dim() for tensor in tensors)
    if reads_gpu and reads_host and not may_mix_devices(operator, args):
        raise RuntimeError(f"Expected all tensors to be on the same device: {operator}")
    if Graph.capturing and (reads_host or not writes_gpu or operator.overloadpacket in READ_VALUES):
        raise RuntimeError(f"operation not permitted when stream is capturing: {operator}")

    if target is not None:
        kwargs = kwargs | {"device": torch.device("cpu")}
    args_on_host, kwargs_on_host = tree_map_only(GpuTensor, lambda tensor: tensor.on_host, (args, kwargs))
    if Graph.capturing and operator._schema.is_mutable:
        written = tree_leaves(kwargs_on_host.get("out", args_on_host[0]))
        Graph.capturing.overwritten += [(tensor, tensor.clone()) for tensor in written]
    result = operator(*args_on_host, **kwargs_on_host)
    if Graph.capturing and not operator.is_view:
        Graph.capturing.operations.append((operator, args_on_host, kwargs_on_host, result))
    if not writes_gpu:
        return result

    def wrap(values):
        for tensor in tensors if operator._schema.is_mutable else ():
            if getattr(tensor, "on_host", tensor) is values:
                return tensor
        with torch.inference_mode(args[0].is_inference() if operator.is_view else torch.is_inference_mode_enabled()):
            return GpuTensor(values)

    return tree_map_only(torch.Tensor, wrap, result)


def may_mix_devices(operator, args):
    indexes_gpu_tensor = operator.overloadpacket in TAKE_HOST_INDICES and isinstance(args[0], GpuTensor)
    return indexes_gpu_tensor or operator is aten.copy_.default


class Operators(TorchDispatchMode):
    """Also catches the operators that make a tensor on the GPU from none."""

    def __torch_dispatch__(self, operator, types, args=(), kwargs=None):
        composite, cpu = torch._C.DispatchKey.CompositeImplicitAutograd, torch._C.DispatchKey.CPU
        has_kernel = operator.has_kernel_for_dispatch_key
        if operator.namespace == "aten" and has_kernel(composite) and not has_kernel(cpu):
            with self:  # inference mode hands a composite operator over whole
                return operator._op_dk(composite, *args, **kwargs or {})
        return run_operator(operator, args, kwargs or {})


class Functions(TorchFunctionMode):
    """Replaces "cuda" in arguments, and imitates CUDA's autocast for the few functions that an encoder calls."""

    def __torch_function__(self, function, types, args=(), kwargs=None):
        kwargs = kwargs or {}
        if function is not torch.device:
            args = [without_cuda(argument) for argument in args]
            kwargs = {name: without_cuda(argument) for name, argument in kwargs.items()}
        if torch.is_autocast_enabled("cuda") and (function in AUTOCAST_DOWN or function in AUTOCAST_UP):
            dtype = torch.get_autocast_dtype("cuda") if function in AUTOCAST_DOWN else torch.float32
            args, kwargs = tree_map(lambda leaf: autocast(leaf, dtype), (args, kwargs))
        return function(*args, **kwargs)


def without_cuda(argument):
    names_cuda = isinstance(argument, str | torch.device) and str(argument).startswith("cuda")
    return STAND_IN if names_cuda else argument


def autocast(leaf, dtype):
    return leaf.to(dtype) if isinstance(leaf, GpuTensor) and leaf.is_floating_point() else leaf
