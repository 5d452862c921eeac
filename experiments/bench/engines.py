"""A model's ONNX export in int8, in ONNX Runtime and in OpenVINO. Both score one batch on each core at a time."""

import sys
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np

from mtlhate.workers import usable_cores

sys.modules["openvino_telemetry"] = None  # OpenVINO and NNCF report nothing if they cannot import it

Batch = dict[str, np.ndarray]
ScoreBatches = Callable[[list[Batch]], list[np.ndarray]]
SCORE = "problematic_score"


def quantize(model: Path, folder: Path, calibration: list[Batch]) -> None:
    """Write each engine's own int8 form of a model."""
    import nncf
    import onnx
    import openvino
    import torch
    from onnxruntime.quantization import quantize_dynamic
    from onnxruntime.transformers.optimizer import optimize_model

    from mtlhate import Detector
    from mtlhate.scoring.portable.onnx_folder import write_onnx

    folder.mkdir(parents=True)
    detector = Detector.load(model, device="cpu", precision="fp32")
    detector.model.encoder.model.set_attn_implementation("eager")  # its graph is the one that both engines know
    write_onnx(detector, folder)
    optimize_model(str(folder / "model.onnx"), "bert", opt_level=0).save_model_to_file(str(folder / "fused.onnx"))
    quantize_dynamic(
        folder / "fused.onnx",
        folder / "int8.onnx",
        op_types_to_quantize=["MatMul", "Attention"],
        per_channel=True,
        reduce_range=not any(has for name, has in torch.cpu.get_capabilities().items() if "vnni" in name),
        extra_options={"DefaultTensorType": onnx.TensorProto.FLOAT},
    )
    graph = openvino.Core().read_model(folder / "model.onnx")
    quantized = nncf.quantize(graph, nncf.Dataset(calibration), model_type=nncf.ModelType.TRANSFORMER)
    openvino.save_model(quantized, folder / "int8.xml", compress_to_fp16=False)


def onnx_runtime(folder: Path) -> ScoreBatches:
    """It scales activations by batch. It picks its kernels by itself, so it cannot be held to AVX2."""
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    session = onnxruntime.InferenceSession(folder / "int8.onnx", options)
    threads = ThreadPoolExecutor(usable_cores())
    return lambda batches: list(threads.map(lambda batch: session.run([SCORE], batch)[0], batches))


def open_vino(folder: Path) -> ScoreBatches:
    """Its activation scales are fixed by calibration. What is not in int8 is in bf16 where the CPU has that."""
    import openvino
    import torch

    from mtlhate.model.fast.hardware import has_bf16

    floats = "bf16" if has_bf16(torch.device("cpu")) else "f32"
    settings = {"NUM_STREAMS": str(usable_cores()), "INFERENCE_PRECISION_HINT": floats}
    queue = openvino.AsyncInferQueue(openvino.Core().compile_model(folder / "int8.xml", "CPU", settings))

    def score(batches: list[Batch]) -> list[np.ndarray]:
        scores = {}
        queue.set_callback(lambda request, index: scores.update({index: request.get_tensor(SCORE).data.copy()}))
        for index, batch in enumerate(batches):
            queue.start_async(batch, index)
        queue.wait_all()
        return [scores[index] for index in range(len(batches))]

    return score
