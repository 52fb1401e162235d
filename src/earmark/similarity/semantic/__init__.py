"""What a sound is: a small network distilled from CLAP, a table of terms, and categories.

Audio and text map to unit vectors in the same 128 dimensions as the CLAP encoder's, so the
cosine of two vectors measures how well a term describes a sound.
"""
