"""The LMVCAT network and its losses, computed on present views and known labels only."""
