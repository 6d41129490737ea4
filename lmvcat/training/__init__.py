"""The one training loop. Torch is imported only when a model is trained or opened."""
