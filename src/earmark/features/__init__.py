"""Spectra, descriptors and musical attributes: arrays in, arrays out."""
