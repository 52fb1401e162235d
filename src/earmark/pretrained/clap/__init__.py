"""CLAP (Wu et al. 2023), which embeds audio and text in one space. `encoder.py` joins the parts."""
