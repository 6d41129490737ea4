"""What is stored: the formats, the store, and the joined results."""
