"""Whisper (Radford et al. 2022), whose encoder tells spoken words apart. It needs PyTorch."""
