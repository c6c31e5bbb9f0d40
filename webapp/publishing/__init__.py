"""Copies of trees for readers, who may not query the dataset."""
