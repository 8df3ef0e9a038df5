"""One file per algorithm, the parts that they share, and the Policy that they produce."""
