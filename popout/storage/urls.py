"""URLs that are safe to store and to print, and what tells one from another."""

import hashlib
import re

from popout.version import __version__

USER_AGENT = f"popout/{__version__}"


def _parameters(names: str) -> re.Pattern[str]:
    return re.compile(rf"(?<=[?&])({names})=[^&\s'\"]*&?", re.IGNORECASE)


_USER = re.compile(r"(?<=://)([^/\s:@]*):[^/\s]*@")
_AZURE = "sig|sv|s[tepri]|spr|sip|ss|srt|sdd|sk[ot]id|sk[tesv]|s[au]oid|scid|ses"
_SIGNING_SCHEMES = [
    (re.compile(f"[?&]({sign})", re.IGNORECASE), _parameters(names))
    for sign, names in {
        "x-amz-signature=": r"x-amz-[\w-]+",
        "x-goog-signature=": r"x-goog-[\w-]+",
        "awsaccesskeyid=": "awsaccesskeyid|expires|signature|x-amz-security-token",
        "googleaccessid=": "googleaccessid|expires|signature",
        r"sv=\d{4}-\d\d-\d\d": _AZURE,
    }.items()
]
"""The sign of each scheme of S3, GCS and Azure, and the parameters that only authorise."""
_SECRETS = _parameters(
    r"x-amz-[\w-]+|x-goog-[\w-]+|key-pair-id|policy|expires"
    "|signature|sig|token|access_token|api_?key"
)


def is_web(address: str) -> bool:
    return address[:8].lower().startswith(("http://", "https://"))


def without_query(path: str) -> str:
    """Drop the query that a web address may end in, so that its suffix can be read."""
    return path.partition("?")[0] if is_web(path) else path


def without_secrets(text: str) -> str:
    """Drop passwords, tokens and signatures from any URL in the text."""
    return _drop(_SECRETS, _unsigned(_USER.sub("", text))) if "://" in text else text


def hidden_identity(url: str) -> str:
    """Digest what `without_secrets` drops but may choose the object, such as a `token=`.

    It is empty if nothing of the kind is dropped. A password or a renewed signature of a known
    scheme does not change it.
    """
    unsigned = _unsigned(_USER.sub(r"\1@", url))
    if unsigned == without_secrets(url):
        return ""
    return f"{int.from_bytes(hashlib.sha256(unsigned.encode()).digest()) % 10**18:018}"


def _unsigned(text: str) -> str:
    for sign, parameters in _SIGNING_SCHEMES if "?" in text else ():
        if sign.search(text):
            text = _drop(parameters, text)
    return text


def _drop(parameters: re.Pattern[str], text: str) -> str:
    text, dropped = parameters.subn("", text)
    return text.rstrip("?&") if dropped else text
