"""Linear layers in 8 bits, by ONNX Runtime's kernel: torch has no public one."""

import os
from typing import Any

import torch
from onnx import numpy_helper, parser
from torch import Tensor, nn

# Without VNNI, two products are summed in 16 bits: 2 × 255 × 63 is the most that fits.
_WEIGHT_LEVELS = 63

# Each row is scaled by itself, so that one outlier costs no other token its precision.
_LAYER = """
<ir_version: 9, opset_import: ["": 20, "com.microsoft": 1]>
layer (float[rows, inputs] x) => (float[rows, outputs] product, float[rows] steps)
<int64[1] across = {1}, float least = {1e-12}, float most = {127}, float one = {1},
 uint8 zero = {128}>
{
    highest = ReduceMax<keepdims = 0>(x, across)
    lowest = ReduceMin<keepdims = 0>(x, across)
    depth = Neg(lowest)
    reach = Max(highest, depth, least)
    steps = Div(reach, most)
    count = Shape(steps)
    zeros = Expand(zero, count)
    levels = QuantizeLinear<axis = 0>(x, steps, zeros)
    product = com.microsoft.MatMulIntegerToFloat(levels, weights, one, scales, zero)
}
"""


class Int8Linear(nn.Module):
    """Runs on its caller's thread alone."""

    def __init__(self, linear: nn.Linear) -> None:
        super().__init__()
        scales = linear.weight.abs().amax(dim=1).clamp(min=1e-12) / _WEIGHT_LEVELS
        levels = (linear.weight.T / scales).round().to(torch.int8)
        model = parser.parse_model(_LAYER)
        model.graph.initializer.append(numpy_helper.from_array(levels.numpy(), "weights"))
        model.graph.initializer.append(numpy_helper.from_array(scales.numpy(), "scales"))
        self._bias = torch.zeros_like(scales) if linear.bias is None else linear.bias
        self._session = _session(model.SerializeToString())

    def forward(self, x: Tensor) -> Tensor:
        outputs = self._session.run(None, {"x": x.flatten(0, -2).numpy()})
        product, steps = map(torch.from_numpy, outputs)
        torch.addcmul(self._bias, product, steps[:, None], out=product)
        return product.unflatten(0, x.shape[:-1])


def _session(model: bytes) -> Any:
    os.environ["ORT_DISABLE_TELEMETRY"] = "1"  # or it reports to Microsoft from its import on
    import onnxruntime

    onnxruntime.disable_telemetry_events()  # in case the caller has imported it before
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    options.enable_cpu_mem_arena = False  # or each layer keeps buffers of its own
    return onnxruntime.InferenceSession(model, options, ["CPUExecutionProvider"])
