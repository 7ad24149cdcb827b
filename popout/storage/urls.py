"""URLs that are safe to store and to print."""

import re

_USER = re.compile(r"(?<=://)[^/\s:@]*:[^/\s]*@")
_SIGNATURE = re.compile(
    r"(?<=[?&])(x-amz-[\w-]+|x-goog-[\w-]+|awsaccesskeyid|googleaccessid|key-pair-id|policy|expires"
    r"|signature|sig|token|access_token|api_?key)=[^&\s'\"]*&?",
    re.IGNORECASE,
)


def without_secrets(text: str) -> str:
    """Drop passwords, and the query parameters that sign a request, from any URL in the text."""
    if "://" not in text:
        return text
    text, signed = _SIGNATURE.subn("", _USER.sub("", text))
    return text.rstrip("?&") if signed else text
