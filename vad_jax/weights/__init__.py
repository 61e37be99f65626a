"""Download, read and convert pretrained weights."""
