"""A client for merv-sandboxes. The types of the replies are in `merv_sandboxes.tools`."""

from .client import Client
from .errors import NoReply, Refusal

__all__ = ["Client", "NoReply", "Refusal"]
