"""Fitting gpucad's three networks with PyTorch, and writing them as 8-bit ONNX graphs."""
