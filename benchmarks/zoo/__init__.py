"""Times architectures that VMX was not tuned for. benchmarks/export/zoo defines them."""
