"""Plain `nn.Module`s, usable in any PyTorch program."""
