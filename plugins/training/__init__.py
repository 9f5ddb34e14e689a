"""What rebuilds the shipped weights. It is not in the wheel."""
