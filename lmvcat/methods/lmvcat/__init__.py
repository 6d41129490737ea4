"""LMVCAT's network and losses, computed on present views and known labels only."""
