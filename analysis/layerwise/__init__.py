"""Where two models part: their inner tensors, paired and compared. `compare.py` tells how."""
