"""`brothwatch health`."""

from typing import Annotated

import typer

from brothwatch_models.errors import InputError

_PATIENCE_S = 5


def health(
    url: Annotated[
        str,
        typer.Argument(envvar="BROTHWATCH_HEALTH_URL", help="Of /healthz, or of /livez."),
    ] = "http://127.0.0.1:8000/healthz",
) -> None:
    """Exit with 0 if the service is ready, and otherwise with 1 and the reason.

    It sends no token and takes no proxy, and accepts any certificate.
    """
    import json
    import ssl
    from http.client import HTTPException
    from urllib import request
    from urllib.error import HTTPError

    if not (url.startswith(("http://", "https://")) and url.endswith(("/healthz", "/livez"))):
        raise InputError(f"{url!r} is no probe's address: give one like http://HOST:8000/healthz")
    # A certificate names the host as others know it, and not the loopback address.
    tls = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    tls.check_hostname, tls.verify_mode = False, ssl.CERT_NONE
    opener = request.build_opener(request.ProxyHandler({}), request.HTTPSHandler(context=tls))
    try:
        try:
            with opener.open(url, timeout=_PATIENCE_S) as answer:
                print(json.load(answer)["status"])
        except HTTPError as refusal:
            with refusal:
                detail = json.load(refusal)["detail"]
            raise InputError(f"{url} answers {refusal.code}: {detail}") from None
    except (OSError, HTTPException) as error:
        cause = getattr(error, "reason", error)
        raise InputError(f"{url} gives no answer ({cause}): check that the service runs") from None
    except (json.JSONDecodeError, UnicodeError, KeyError, TypeError):
        raise InputError(f"what answers at {url} is not Brothwatch: check the port") from None
