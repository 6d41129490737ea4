"""Where things lie on the head. The cluster files mount the project at ROOT."""

from pathlib import Path

ROOT = "lmvcat-cluster"  # under the home folder; the rest are under it

RUNS = Path("runs")  # the default --out, so that a study typed on the head lands here too
JOBS = Path("jobs")  # <name>/ holds a driver's output and exit code
SERVER = Path("mlflow-server")
SENT_DATA = Path("sent/data")
SENT_STUDIES = Path("sent/studies")

# In a sent study's folder, beside the user's code.
STUDY_FILE = "study.yaml"
CATALOGUE = "catalogue-data"  # its LMVCAT_DATA
KEPT = "kept-versions"  # beside a sent study: the versions that the sender's folder has
