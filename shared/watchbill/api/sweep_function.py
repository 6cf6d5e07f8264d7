"""Passing a tool's request on to the sweep function, which alone may read the sinks' secrets."""

import json
import os

from botocore.exceptions import BotoCoreError, ClientError

from watchbill.api.exchange import HttpRequest, HttpResponse, problem_response
from watchbill.fold.errors import Unreachable
from watchbill.store.aws import shared_client


def invoke(request: HttpRequest) -> HttpResponse:
    """The event is the one that the function's URL would make, so it checks the key as usual."""
    event = {
        "requestContext": {"http": {"method": request.method}, "domainName": "sweep"},
        "rawPath": request.path,
        "rawQueryString": request.query,
        "headers": {"authorization": request.authorization},
        "body": request.body.decode(),
    }
    try:
        reply = shared_client("lambda").invoke(
            FunctionName=os.environ["WATCHBILL_SWEEP_FUNCTION"], Payload=json.dumps(event)
        )
        result = json.load(reply["Payload"])
    except (BotoCoreError, ClientError) as error:
        return problem_response(Unreachable(f"cannot reach the sweep function: {error}"))
    if "FunctionError" in reply:
        return problem_response(Unreachable("the sweep function failed; its log says why"))
    kind = result["headers"]["content-type"]
    return HttpResponse(result["statusCode"], result["body"].encode(), kind)
