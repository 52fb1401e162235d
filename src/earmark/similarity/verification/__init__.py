"""Verification: decide on decoded audio whether a pair that fingerprints propose is one recording.

verifier     opens both sources and converts them to a common sample rate and channel count
alignment    finds their lag, to a fraction of a sample
cross_spectrum, distortion    measure the aligned signals, in one pass
differences  tests the measurements against what `audio_format` says that the encodings explain
profile      measures one file, to find identical samples and the best of several copies
"""
