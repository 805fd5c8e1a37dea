from typing import Any


class Refusal(Exception):
    """An answer of "no": a code for programs, and a message with the cause and the way out."""

    def __init__(self, code: str, message: str, details: dict[str, Any] | None = None) -> None:
        super().__init__(code, message, details)
        self.code = code
        self.message = message
        self.details = details or {}

    def __str__(self) -> str:
        return f"{self.code}: {self.message}"


class NoReply(Refusal):
    """An `unavailable` that no gateway sent. `details["may_have_arrived"]` says if the call can have taken effect."""
