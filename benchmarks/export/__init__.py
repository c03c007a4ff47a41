"""PyTorch to ONNX. These modules run in the export environment, which has torch; nothing else imports them."""
