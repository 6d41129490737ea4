"""MLflow's server behind a token, in one process and on one port. `ui` runs this module."""

import base64
import hmac
import json
import os
import sys
from contextlib import suppress

import uvicorn
from starlette.requests import HTTPConnection
from starlette.responses import PlainTextResponse, RedirectResponse, Response
from starlette.types import ASGIApp, Receive, Scope, Send

from orchestrator.tracking.ports import LOOPBACK

_REFUSAL = (
    "This MLflow answers only those who have its link. Open the link that `lmvcat-sweep ui` "
    "printed. A program needs that link's token in MLFLOW_TRACKING_TOKEN.\n"
)


class Guard:
    """Pass on only requests with the token: in the link, in the cookie it sets, or as a login."""

    def __init__(self, app: ASGIApp, token: str) -> None:
        self._app, self._token = app, token

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        answer = None if scope["type"] == "lifespan" else self._answer(HTTPConnection(scope))
        await (answer or self._app)(scope, receive, send)

    def _answer(self, request: HTTPConnection) -> Response | None:
        """Return our own response, or None where MLflow is to answer."""
        cookie = f"lmvcat-ui-{request.url.port}"  # a browser shares cookies among a host's ports
        if request.url.path == "/" and self._is_token(request.query_params.get("token", "")):
            response = RedirectResponse("/", 303)  # the browser keeps the link's fragment
            response.set_cookie(cookie, self._token, httponly=True, samesite="lax")
            return response
        given = request.cookies.get(cookie, ""), _password(request.headers.get("authorization", ""))
        return None if any(map(self._is_token, given)) else PlainTextResponse(_REFUSAL, 401)

    def _is_token(self, given: str) -> bool:
        return hmac.compare_digest(given.encode(errors="replace"), self._token.encode())


def _password(authorization: str) -> str:
    scheme, _, credentials = authorization.partition(" ")
    if scheme.lower() == "basic":
        with suppress(ValueError):
            return base64.b64decode(credentials).decode().partition(":")[2]
    return credentials


def serve(uri: str, artifacts: str, port: int, token: str) -> None:
    """Do what `mlflow server` does, which offers no way to wrap its application."""
    os.environ["MLFLOW_SERVER_ENABLE_JOB_EXECUTION"] = "false"
    os.environ["MLFLOW_ENABLE_AI_GATEWAY"] = "false"
    os.environ["MLFLOW_MODEL_CATALOG_URI"] = ""  # or it fetches a list of language models
    os.environ["MLFLOW_CONFIGURE_LOGGING"] = "true"
    from mlflow.server import constants
    from mlflow.server.handlers import initialize_backend_stores
    from mlflow.store.tracking import DEFAULT_ARTIFACTS_URI

    os.environ[constants.BACKEND_STORE_URI_ENV_VAR] = uri
    os.environ[constants.REGISTRY_STORE_URI_ENV_VAR] = uri
    os.environ[constants.ARTIFACT_ROOT_ENV_VAR] = DEFAULT_ARTIFACTS_URI
    os.environ[constants.ARTIFACTS_DESTINATION_ENV_VAR] = artifacts
    os.environ[constants.SERVE_ARTIFACTS_ENV_VAR] = "true"
    try:
        initialize_backend_stores(uri, uri, DEFAULT_ARTIFACTS_URI)
    except Exception as error:  # any database's driver may refuse
        sys.exit(str(error))
    from mlflow.server.fastapi_app import app

    # An access log would hold the token.
    uvicorn.run(Guard(app, token), host=LOOPBACK, port=port, access_log=False, ws="none")


if __name__ == "__main__":
    serve(**json.load(sys.stdin))  # other users can read a command line
