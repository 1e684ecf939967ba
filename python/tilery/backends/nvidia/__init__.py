"""What libraries ask about NVIDIA's driver."""
