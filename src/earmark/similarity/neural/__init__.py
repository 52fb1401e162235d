"""The default search method, extended with the embeddings of a pretrained model."""
