"""Python runs this as it starts, in every process of `make gpu-rehearsal`.

It hides the packages that a GPU's machine may lack, and puts the check and its contenders on the pretend GPU. The tests
go there by themselves.
"""

import os
import sys

from experiments.bench.gpu_packages import UNNEEDED

EXTRAS = ["fastapi", "krippendorff", "lz4", "onnx", "onnxruntime", "shap", "umap", "uvicorn"]

sys.modules.update(dict.fromkeys([*UNNEEDED.values(), *EXTRAS]))
os.environ["ACCELERATE_TORCH_DEVICE"] = "cuda:0"  # or Transformers' Trainer would not find the pretend GPU
if {"experiments.bench.gpu", "experiments.bench.race"} & set(sys.orig_argv):
    from tests.pretend_gpu import any_gpu_in_this_process

    any_gpu_in_this_process()
