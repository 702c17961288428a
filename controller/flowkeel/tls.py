"""TLS for whoever connects to the controller: its clients, and agents. docs/security.md is the manual."""

import socket
import ssl
from pathlib import Path

from flowkeel.endpoints import Endpoint
from flowkeel.errors import InputError


def client_context(ca_file: Path | None) -> ssl.SSLContext:
    """Trusts only `ca_file`, or without one the system's authorities."""
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    if ca_file:
        trust(context, ca_file)
    else:
        context.load_default_certs()
    return context


def agent_context(ca_file: Path | None, certificate: Path | None, key: Path | None) -> ssl.SSLContext:
    """Needs no authority: the proof of the token covers the controller's certificate."""
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    context.minimum_version = ssl.TLSVersion.TLSv1_3
    if ca_file:
        trust(context, ca_file)
    else:
        context.check_hostname = False
        context.verify_mode = ssl.CERT_NONE
    if key and not certificate:
        raise InputError("--tls-key needs --tls-cert")
    if certificate:
        present(context, certificate, key)
    return context


def trust(context: ssl.SSLContext, ca_file: Path) -> None:
    try:
        context.load_verify_locations(ca_file)
    except OSError as error:
        raise InputError(f"cannot use the authority in {ca_file}: {_cause(error)}") from None


def present(context: ssl.SSLContext, certificate: Path, key: Path | None) -> None:
    def password() -> str:
        raise InputError(
            f"the key in {key or certificate} is encrypted, and a daemon cannot ask for a password"
        )

    try:
        context.load_cert_chain(certificate, key, password)
    except OSError as error:
        files = (
            f"{certificate} with the key in {key}" if key else f"{certificate}, which must hold its key too"
        )
        raise InputError(f"cannot use the certificate in {files}: {_cause(error)}") from None


def wrap(context: ssl.SSLContext, plain: socket.socket, endpoint: Endpoint) -> ssl.SSLSocket:
    try:
        return context.wrap_socket(plain, server_hostname=endpoint.host)
    except ssl.SSLCertVerificationError as error:
        remedy = (
            f"Use a name that it has, or start the controller with --tls-name {endpoint.host}"
            if "mismatch" in error.verify_message
            else "Set FLOWKEEL_CA_FILE to a copy of the controller's ca.crt"
        )
        raise ConnectionError(
            f"its certificate is not trusted: {error.verify_message.rstrip('.')}. {remedy}"
        ) from None


def _cause(error: OSError) -> str:
    if isinstance(error, ssl.SSLError):
        return (error.reason or "it is not in PEM form").lower().replace("_", " ")
    return str(error.strerror)
