"""Language models in a loop that feeds the cache back, beside ONNX Runtime and llama.cpp."""
