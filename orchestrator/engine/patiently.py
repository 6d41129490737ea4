"""A released path, which users' cluster files name."""

from orchestrator.engine.ray.start_node import main

if __name__ == "__main__":
    main()
