"""The shipped networks: 8-bit integer ONNX graphs, which give the same bytes on either backend."""
