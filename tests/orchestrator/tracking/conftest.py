from tests.orchestrator.report.conftest import no_idle_costs  # noqa: F401
