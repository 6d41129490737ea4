"""Running trials with Ray Tune. Nothing outside this package imports Ray."""
