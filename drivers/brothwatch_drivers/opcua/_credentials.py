"""Certificates, keys and passwords, from where the plant file says they are."""

import os
from dataclasses import dataclass, field
from pathlib import Path

from cryptography import x509
from cryptography.hazmat.primitives import serialization
from cryptography.hazmat.primitives.asymmetric.rsa import RSAPrivateKey

from brothwatch_drivers.driver import InstrumentSetup
from brothwatch_drivers.opcua._options import C, ConnectionOptions, parse_options
from brothwatch_models.errors import InputError

_DER = serialization.Encoding.DER


@dataclass(frozen=True)
class Credentials:
    """Certificates and the key are DER, and empty without encryption."""

    password: str | None = field(default=None, repr=False)
    application_uri: str = "urn:brothwatch:client"
    certificate: bytes = field(default=b"", repr=False)
    private_key: bytes = field(default=b"", repr=False)
    server_certificate: bytes = field(default=b"", repr=False)


def parse_connection(model: type[C], setup: InstrumentSetup) -> C:
    """Check an instrument's keys, and the files and variables that they name."""
    options = parse_options(model, setup.options)
    load_credentials(options, setup.folder)
    return options


def load_credentials(options: ConnectionOptions, folder: Path) -> Credentials:
    """Read and check them. Paths are relative to `folder`."""
    password = _password(options, folder)
    if not (options.certificate and options.private_key and options.server_certificate):
        return Credentials(password)
    own = _certificate("certificate", folder / options.certificate)
    key = _private_key(folder / options.private_key)
    if key.public_key() != own.public_key():
        raise InputError(
            f"private_key {options.private_key} is not the key of certificate "
            f"{options.certificate}: give the pair that was made together"
        )
    server = _certificate("server_certificate", folder / options.server_certificate)
    return Credentials(
        password,
        _application_uri(own, options.certificate),
        own.public_bytes(_DER),
        key.private_bytes(_DER, serialization.PrivateFormat.PKCS8, serialization.NoEncryption()),
        server.public_bytes(_DER),
    )


def _password(options: ConnectionOptions, folder: Path) -> str | None:
    if options.password_env:
        if password := os.environ.get(options.password_env):
            return password
        # The name is not quoted: the likeliest slip is the password itself in its place.
        raise InputError(
            "the environment variable that password_env names is not set: set it to the password"
        )
    if options.password_file:
        path = folder / options.password_file
        try:
            password = _read("password_file", path).decode("utf-8-sig").rstrip("\r\n")
        except UnicodeDecodeError:
            raise InputError(f"password_file {path} is not UTF-8 text: save it as that") from None
        if not password:
            raise InputError(f"password_file {path} is empty: write the password in it")
        return password
    return None


def _read(key: str, path: Path) -> bytes:
    try:
        return path.read_bytes()
    except OSError as error:
        raise InputError(
            f"{key} {path} cannot be read ({error.strerror}): check the path"
        ) from None


def _certificate(key: str, path: Path) -> x509.Certificate:
    content = _read(key, path)
    try:
        if b"-----BEGIN" in content:
            return x509.load_pem_x509_certificate(content)
        return x509.load_der_x509_certificate(content)
    except ValueError:
        raise InputError(f"{key} {path} is not a certificate: give a PEM or DER file") from None


def _private_key(path: Path) -> RSAPrivateKey:
    content = _read("private_key", path)
    pem = b"-----BEGIN" in content
    load = serialization.load_pem_private_key if pem else serialization.load_der_private_key
    try:
        key = load(content, None)
    except (ValueError, TypeError):
        key = None
    if not isinstance(key, RSAPrivateKey):
        raise InputError(
            f"private_key {path} cannot be used: give an RSA key, PEM or DER, with no passphrase"
        )
    return key


def _application_uri(certificate: x509.Certificate, name: str) -> str:
    for extension in certificate.extensions:
        if isinstance(extension.value, x509.SubjectAlternativeName):
            for uri in extension.value.get_values_for_type(x509.UniformResourceIdentifier):
                return uri
    raise InputError(
        f"certificate {name} has no application URI, which OPC UA servers require: "
        "make one with subjectAltName=URI:urn:brothwatch:client"
    )
