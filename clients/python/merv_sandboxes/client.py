import math
import time
import uuid
from collections.abc import Mapping
from typing import Any, Literal, overload

from .connection import find_connection, read_variable
from .errors import NoReply, Refusal
from .tools import READ_ONLY, TAKES_IDEMPOTENCY_KEY, SandboxGetReply, SandboxJobReply, TaskGetReply, Tools

FIRST_PAUSE_SECONDS = 0.2
LONGEST_PAUSE_SECONDS = 3.0
# The longest that the service holds a call.
HELD_CALL_SECONDS = 30
END_STATES = ("succeeded", "failed", "timed_out", "cancelled")


class Client(Tools):
    """Calls the tools, each of which is a method: `sandbox.run` is `sandbox_run`. It may be shared between threads.

    A call that meets an outage is tried again for `patience` seconds, unless that could do something twice.
    The admin key needs a `project_id`.
    """

    def __init__(
        self,
        url: str | None = None,
        api_key: str | None = None,
        *,
        project_id: str | None = None,
        patience: float = 60,
    ) -> None:
        self._connection = find_connection(url, api_key)
        self._project_id = project_id or read_variable("MERV_PROJECT_ID") or None
        self._patience = patience

    def call(self, tool: str, arguments: Mapping[str, Any] | None = None) -> Any:
        """Calls a tool by its name, as in `client.call(**reply["next"])`. None counts as left out."""
        return self._call(tool, arguments or {}, time.monotonic() + self._patience)

    @overload
    def wait(self, *, job_id: str, timeout: float | None = None) -> SandboxJobReply: ...

    @overload
    def wait(self, *, task_id: str, timeout: float | None = None) -> TaskGetReply: ...

    @overload
    def wait(
        self, *, sandbox_uid: str, until: Literal["running", "terminated"] = "running", timeout: float | None = None
    ) -> SandboxGetReply: ...

    def wait(
        self,
        *,
        job_id: str | None = None,
        task_id: str | None = None,
        sandbox_uid: str | None = None,
        until: str = "running",
        timeout: float | None = None,
    ) -> Any:
        """Waits for the end of a job or a task, however it ends, or for a machine's status, through any outage.

        A machine that ends instead of running is a `Refusal`. After `timeout` seconds this raises `TimeoutError`, and
        the work goes on.
        """
        if [job_id, task_id, sandbox_uid].count(None) != 2:
            raise TypeError("Give one of job_id, task_id and sandbox_uid.")
        if until not in ("running", "terminated"):
            raise ValueError('until must be "running" or "terminated".')
        deadline = time.monotonic() + (math.inf if timeout is None else timeout)
        if sandbox_uid is not None:
            return self._wait_for_machine(sandbox_uid, until, deadline)
        tool = "sandbox.job" if task_id is None else "task.get"
        while True:
            reply = self._hold(tool, {"job_id": job_id, "task_id": task_id}, deadline)
            if reply["state"] in END_STATES:
                return reply
            require_time_left(deadline, f"{job_id or task_id} is still {reply['state']}.")

    def _wait_for_machine(self, sandbox_uid: str, until: str, deadline: float) -> Any:
        while True:
            machine = self._hold("sandbox.get", {"sandbox_uid": sandbox_uid}, deadline)
            if machine["status"] == until:
                return machine
            if until == "running" and machine["status"] != "provisioning":
                message = f"{sandbox_uid} has ended ({machine['end_reason']}). {machine['detail'] or ''}"
                raise Refusal("not_running", message.strip(), {"sandbox": machine})
            require_time_left(deadline, f"{sandbox_uid} is still {machine['status']}.")
            # The service holds no call about a machine that is running.
            if machine["status"] == "running":
                time.sleep(1)

    def _hold(self, tool: str, arguments: Mapping[str, Any], deadline: float) -> Any:
        """Lets the service hold the call until there is news."""
        seconds = math.ceil(max(0, min(HELD_CALL_SECONDS, deadline - time.monotonic())))
        try:
            return self._call(tool, {**arguments, "wait_seconds": seconds}, deadline)
        except Refusal as refusal:
            if is_passing(refusal):
                raise TimeoutError(refusal.message) from refusal
            raise

    def _call(self, tool: str, given: Mapping[str, Any], deadline: float) -> Any:
        # Replies that came through MCP spell the dot as an underscore.
        tool = tool if "." in tool else tool.replace("_", ".", 1)
        arguments = {name: value for name, value in given.items() if value is not None}
        if self._project_id:
            arguments.setdefault("project_id", self._project_id)
        # The key is made here, because one that the gateway made would be lost with its reply.
        if tool in TAKES_IDEMPOTENCY_KEY and not str(arguments.get("idempotency_key", "")).strip():
            arguments["idempotency_key"] = str(uuid.uuid4())
        # A repeat of sandbox.job can at most cancel the same job again.
        is_repeatable = tool in READ_ONLY or tool in TAKES_IDEMPOTENCY_KEY or tool == "sandbox.job"

        pause = FIRST_PAUSE_SECONDS
        while True:
            try:
                return self._connection.post(tool, arguments)
            except Refusal as refusal:
                # Any other call is never sent twice. A second release, for one, would confirm an unseen checklist.
                if not is_passing(refusal) or not (is_repeatable or had_no_effect(refusal)):
                    raise
                pause = max(pause, refusal.details.get("retry_after_seconds", 0))
                if time.monotonic() + pause > deadline:
                    refusal.details["retry"] = {"tool": tool, "arguments": arguments}
                    raise
            time.sleep(pause)
            pause = min(2 * pause, LONGEST_PAUSE_SECONDS)


def is_passing(refusal: Refusal) -> bool:
    return refusal.code in ("unavailable", "rate_limited")


def had_no_effect(refusal: Refusal) -> bool:
    never_connected = isinstance(refusal, NoReply) and not refusal.details["may_have_arrived"]
    return never_connected or refusal.code == "rate_limited"


def require_time_left(deadline: float, message: str) -> None:
    if time.monotonic() >= deadline:
        raise TimeoutError(message)
