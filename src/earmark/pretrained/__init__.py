"""Third-party encoders, CLAP and Whisper: which revision, where its files are, and inference.

CLAP runs on NumPy and Numba. PyTorch is imported only for Whisper, for a GPU, and for checkpoints
in PyTorch's own format.
"""
