"""Writes model.ptl, which both interpreters load, and prints what `convolve model.ptl` must."""

import torch

torch.manual_seed(0)
model = torch.jit.script(torch.nn.Conv2d(2, 3, 3).eval())
model._save_for_lite_interpreter("model.ptl")
image = torch.arange(50.0).sin().reshape(1, 2, 5, 5)
for number in model(image).flatten().tolist():
    print(f"{number:.5f}")
