"""What the successors of LMVCAT share. A batch has n rows, m views, c labels and codes of d."""
