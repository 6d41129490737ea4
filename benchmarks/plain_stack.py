"""The yardstick for orchestration: Tuner, OptunaSearch and MLflowLoggerCallback, actors reused."""

import sys
from pathlib import Path

from orchestrator.engine.ray.connection import connect
from orchestrator.tracking.quiet import quieten_mlflow


def main(trials: int) -> None:
    quieten_mlflow()
    # The same private Ray as ours, so that the two differ only in what runs on it.
    with connect(None, Path.cwd(), 0):
        from ray import tune
        from ray.air.integrations.mlflow import MLflowLoggerCallback
        from ray.tune.search.optuna import OptunaSearch

        def train(config):
            from benchmarks.empty_method import EPOCHS, epoch_values

            for epoch in range(1, EPOCHS + 1):
                tune.report(epoch_values(config["x"], epoch))

        tracker = MLflowLoggerCallback(f"sqlite:///{Path.cwd()}/mlflow.db", experiment_name="plain")
        results = tune.Tuner(
            train,
            param_space={"x": tune.uniform(0, 1)},
            tune_config=tune.TuneConfig(
                metric="ap",
                mode="max",
                search_alg=OptunaSearch(),
                num_samples=trials,
                max_concurrent_trials=2,
                reuse_actors=True,
            ),
            run_config=tune.RunConfig(storage_path=str(Path.cwd()), callbacks=[tracker], verbose=0),
        ).fit()
    if results.num_terminated != trials:
        sys.exit(f"Only {results.num_terminated} of {trials} trials ended.")


if __name__ == "__main__":
    main(int(sys.argv[1]))
