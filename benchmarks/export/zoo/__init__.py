"""Architectures that VMX was not tuned for, with random weights, real widths and few layers."""
