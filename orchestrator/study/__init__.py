"""The study file: its schema, loading and checks, and the inputs that it names."""
