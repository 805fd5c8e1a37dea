# `npm run docs` writes this file from the tool table in api/tools. Do not edit it.
from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any, Literal, TypedDict, cast

if TYPE_CHECKING:
    from typing_extensions import NotRequired

READ_ONLY = {
    "task.get",
    "task.list",
    "sandbox.options",
    "sandbox.get",
    "sandbox.list",
    "sandbox.runs",
    "sandbox.terminal",
    "sandbox.read",
    "sandbox.usage",
    "sandbox.pull_outputs",
    "artifact.get",
    "artifact.list",
    "storage.find",
    "experiment.get",
    "experiment.list",
    "spend.report",
    "secret.list",
    "project.list",
    "key.list",
    "provider.verify",
    "provider.list",
    "audit.list",
}

TAKES_IDEMPOTENCY_KEY = {
    "task.submit",
    "task.resume",
    "sandbox.request",
    "sandbox.extend",
    "sandbox.run",
}


class TaskSubmitReplyNext(TypedDict):
    tool: str
    arguments: dict[str, Any]


class TaskSubmitReply(TypedDict):
    task_id: str
    name: str
    experiment_id: str | None
    state: Literal["queued", "running", "succeeded", "failed", "cancelled"]
    reason: Literal["trials_failed", "setup_failed", "no_capacity", "provision_failed", "spend_limit", "execution_not_allowed", "cancel"] | None
    detail: str | None
    counts: dict[str, float]
    cost_usd: float | None
    on_demand_cost_usd: NotRequired[float]
    budget_usd: float | None
    saved_bytes: float
    sandbox_uids: list[str]
    rescued_artifact_ids: list[str]
    created_at: str
    finished_at: str | None
    cursor: str
    wait_url: str
    hint: NotRequired[str]
    next: NotRequired[TaskSubmitReplyNext]


class TaskGetReplyTrialsUsage(TypedDict):
    cpu_seconds: float | None
    peak_memory: float | None
    gpu_percent: float | None
    peak_gpu_memory: float | None


class TaskGetReplyTrials(TypedDict):
    trial: float
    params: dict[str, Any]
    state: Literal["queued", "running", "succeeded", "failed", "cancelled"]
    attempts: float
    job_id: str | None
    exit_code: float | None
    cause: Literal["out_of_memory", "gpu_out_of_memory", "disk_full", "preempted", "stalled"] | None
    usage: TaskGetReplyTrialsUsage | None
    quiet_seconds: float | None
    detail: str | None
    metrics: dict[str, Any] | None
    artifact_id: str | None


class TaskGetReplyFailures(TypedDict):
    exit_code: float | None
    cause: Literal["out_of_memory", "gpu_out_of_memory", "disk_full", "preempted", "stalled"] | None
    usage: TaskGetReplyTrialsUsage | None
    count: float
    trials: list[float]
    job_id: str | None
    detail: str | None
    stderr_tail: str


class TaskGetReply(TypedDict):
    task_id: str
    name: str
    experiment_id: str | None
    state: Literal["queued", "running", "succeeded", "failed", "cancelled"]
    reason: Literal["trials_failed", "setup_failed", "no_capacity", "provision_failed", "spend_limit", "execution_not_allowed", "cancel"] | None
    detail: str | None
    counts: dict[str, float]
    cost_usd: float | None
    on_demand_cost_usd: NotRequired[float]
    budget_usd: float | None
    saved_bytes: float
    sandbox_uids: list[str]
    rescued_artifact_ids: list[str]
    created_at: str
    finished_at: str | None
    cursor: str
    wait_url: str
    hint: NotRequired[str]
    next: NotRequired[TaskSubmitReplyNext]
    trials: NotRequired[list[TaskGetReplyTrials]]
    next_page: NotRequired[str | None]
    failures: NotRequired[list[TaskGetReplyFailures]]


class TaskListReplyTasks(TypedDict):
    task_id: str
    name: str
    experiment_id: str | None
    state: Literal["queued", "running", "succeeded", "failed", "cancelled"]
    reason: Literal["trials_failed", "setup_failed", "no_capacity", "provision_failed", "spend_limit", "execution_not_allowed", "cancel"] | None
    detail: str | None
    counts: dict[str, float]
    cost_usd: float | None
    on_demand_cost_usd: NotRequired[float]
    budget_usd: float | None
    saved_bytes: float
    sandbox_uids: list[str]
    rescued_artifact_ids: list[str]
    created_at: str
    finished_at: str | None
    cursor: str
    wait_url: str


class TaskListReply(TypedDict):
    tasks: list[TaskListReplyTasks]
    next_page: str | None


class TaskCancelReply(TypedDict):
    task_id: str
    name: str
    experiment_id: str | None
    state: Literal["queued", "running", "succeeded", "failed", "cancelled"]
    reason: Literal["trials_failed", "setup_failed", "no_capacity", "provision_failed", "spend_limit", "execution_not_allowed", "cancel"] | None
    detail: str | None
    counts: dict[str, float]
    cost_usd: float | None
    on_demand_cost_usd: NotRequired[float]
    budget_usd: float | None
    saved_bytes: float
    sandbox_uids: list[str]
    rescued_artifact_ids: list[str]
    created_at: str
    finished_at: str | None
    cursor: str
    wait_url: str
    hint: NotRequired[str]
    next: NotRequired[TaskSubmitReplyNext]


class TaskResumeReply(TypedDict):
    task_id: str
    name: str
    experiment_id: str | None
    state: Literal["queued", "running", "succeeded", "failed", "cancelled"]
    reason: Literal["trials_failed", "setup_failed", "no_capacity", "provision_failed", "spend_limit", "execution_not_allowed", "cancel"] | None
    detail: str | None
    counts: dict[str, float]
    cost_usd: float | None
    on_demand_cost_usd: NotRequired[float]
    budget_usd: float | None
    saved_bytes: float
    sandbox_uids: list[str]
    rescued_artifact_ids: list[str]
    created_at: str
    finished_at: str | None
    cursor: str
    wait_url: str
    hint: NotRequired[str]
    next: NotRequired[TaskSubmitReplyNext]
    afresh: NotRequired[list[float]]


class SandboxOptionsReplyOptions(TypedDict):
    provider: str
    instance_type: str
    region: str | None
    gpu: str | None
    gpu_count: float | None
    gpu_memory: float | None
    cpu: float | None
    memory: float | None
    disk_gb: float | None
    price_usd_per_hour: float | None
    available: bool
    images: NotRequired[Literal["per_job", "per_machine"] | None]
    preemptible: NotRequired[bool]
    market: NotRequired[Literal["on_demand", "spot"]]
    on_demand_price_usd_per_hour: NotRequired[float]
    highest_price_usd_per_hour: NotRequired[float]


class SandboxOptionsReplyErrors(TypedDict):
    provider: str
    message: str


class SandboxOptionsReply(TypedDict):
    options: list[SandboxOptionsReplyOptions]
    total: float
    errors: list[SandboxOptionsReplyErrors]
    next_page: str | None
    hint: NotRequired[str]
    next: NotRequired[TaskSubmitReplyNext]


class SandboxRequestReplySaving(TypedDict):
    done_bytes: float
    total_bytes: float | None


class SandboxRequestReplyAttempts(TypedDict):
    provider: str
    instance_type: str
    region: str | None
    price_usd_per_hour: float | None
    market: NotRequired[Literal["on_demand", "spot"]]
    outcome: Literal["no_capacity", "refused", "spend_limit", "lease_limit", "ordered"]
    detail: str | None
    at: str


class SandboxRequestReplySsh(TypedDict):
    host: str
    port: float
    user: str
    certificate: str
    certificate_expires_at: str
    key_fingerprint: str
    host_public_key: str
    known_hosts: str
    command: str


class SandboxRequestReplyUsageGpus(TypedDict):
    percent: float | None
    memory_used: float | None


class SandboxRequestReplyUsage(TypedDict):
    at: str
    cpu_percent: float | None
    memory_used: float | None
    disk_free_gb: float | None
    gpus: list[SandboxRequestReplyUsageGpus]


class SandboxRequestReply(TypedDict):
    provider: NotRequired[str]
    instance_type: NotRequired[str]
    region: NotRequired[str | None]
    gpu: NotRequired[str | None]
    gpu_count: NotRequired[float | None]
    gpu_memory: NotRequired[float | None]
    cpu: NotRequired[float | None]
    memory: NotRequired[float | None]
    disk_gb: NotRequired[float | None]
    price_usd_per_hour: NotRequired[float | None]
    images: NotRequired[Literal["per_job", "per_machine"] | None]
    preemptible: NotRequired[bool]
    market: NotRequired[Literal["on_demand", "spot"]]
    on_demand_price_usd_per_hour: NotRequired[float]
    highest_price_usd_per_hour: NotRequired[float]
    sandbox_uid: NotRequired[str]
    status: Literal["provisioning", "running", "cleanup_pending", "terminated", "needs_selection"]
    phase: NotRequired[str]
    detail: NotRequired[str | None]
    end_reason: NotRequired[Literal["released", "expired", "idle", "spend_limit", "operator", "machine_lost", "preempted", "no_capacity", "boot_timeout", "provision_failed"] | None]
    experiment_id: NotRequired[str | None]
    active_experiment_ids: NotRequired[list[str]]
    gpus_seen: NotRequired[float | None]
    cost_usd: NotRequired[float | None]
    time_limit: NotRequired[float]
    requested_at: NotRequired[str]
    ordered_at: NotRequired[str | None]
    updated_at: NotRequired[str]
    expires_at: NotRequired[str | None]
    backstop_at: NotRequired[str | None]
    terminated_at: NotRequired[str | None]
    written_off: NotRequired[bool]
    reachable: NotRequired[bool | None]
    workdir: NotRequired[str]
    experiment_dir: NotRequired[str]
    dataset_dir: NotRequired[str]
    saved_bytes: NotRequired[float]
    saving: NotRequired[SandboxRequestReplySaving | None]
    rescued_artifact_id: NotRequired[str | None]
    attempts: NotRequired[list[SandboxRequestReplyAttempts]]
    auto_extend: NotRequired[bool]
    idle_timeout_seconds: NotRequired[float]
    image: NotRequired[str]
    retain: NotRequired[list[str]]
    save_every_seconds: NotRequired[float]
    retained_artifact_id: NotRequired[str | None]
    retain_error: NotRequired[str | None]
    retain_skipped: NotRequired[float]
    ssh: NotRequired[SandboxRequestReplySsh | None]
    usage: NotRequired[SandboxRequestReplyUsage | None]
    poll_after_seconds: NotRequired[float]
    stale: NotRequired[bool]
    expires_in_seconds: NotRequired[float]
    other_sandbox_uids: NotRequired[list[str]]
    hint: NotRequired[str]
    next: NotRequired[TaskSubmitReplyNext]
    reused: NotRequired[bool]
    options: NotRequired[list[SandboxOptionsReplyOptions]]
    errors: NotRequired[list[SandboxOptionsReplyErrors]]


class SandboxGetReply(TypedDict):
    provider: NotRequired[str]
    instance_type: NotRequired[str]
    region: NotRequired[str | None]
    gpu: NotRequired[str | None]
    gpu_count: NotRequired[float | None]
    gpu_memory: NotRequired[float | None]
    cpu: NotRequired[float | None]
    memory: NotRequired[float | None]
    disk_gb: NotRequired[float | None]
    price_usd_per_hour: NotRequired[float | None]
    images: NotRequired[Literal["per_job", "per_machine"] | None]
    preemptible: NotRequired[bool]
    market: NotRequired[Literal["on_demand", "spot"]]
    on_demand_price_usd_per_hour: NotRequired[float]
    highest_price_usd_per_hour: NotRequired[float]
    sandbox_uid: NotRequired[str]
    status: Literal["provisioning", "running", "cleanup_pending", "terminated", "none"]
    phase: NotRequired[str]
    detail: NotRequired[str | None]
    end_reason: NotRequired[Literal["released", "expired", "idle", "spend_limit", "operator", "machine_lost", "preempted", "no_capacity", "boot_timeout", "provision_failed"] | None]
    experiment_id: NotRequired[str | None]
    active_experiment_ids: NotRequired[list[str]]
    gpus_seen: NotRequired[float | None]
    cost_usd: NotRequired[float | None]
    time_limit: NotRequired[float]
    requested_at: NotRequired[str]
    ordered_at: NotRequired[str | None]
    updated_at: NotRequired[str]
    expires_at: NotRequired[str | None]
    backstop_at: NotRequired[str | None]
    terminated_at: NotRequired[str | None]
    written_off: NotRequired[bool]
    reachable: NotRequired[bool | None]
    workdir: NotRequired[str]
    experiment_dir: NotRequired[str]
    dataset_dir: NotRequired[str]
    saved_bytes: NotRequired[float]
    saving: NotRequired[SandboxRequestReplySaving | None]
    rescued_artifact_id: NotRequired[str | None]
    attempts: NotRequired[list[SandboxRequestReplyAttempts]]
    auto_extend: NotRequired[bool]
    idle_timeout_seconds: NotRequired[float]
    image: NotRequired[str]
    retain: NotRequired[list[str]]
    save_every_seconds: NotRequired[float]
    retained_artifact_id: NotRequired[str | None]
    retain_error: NotRequired[str | None]
    retain_skipped: NotRequired[float]
    ssh: NotRequired[SandboxRequestReplySsh | None]
    usage: NotRequired[SandboxRequestReplyUsage | None]
    poll_after_seconds: NotRequired[float]
    stale: NotRequired[bool]
    expires_in_seconds: NotRequired[float]
    other_sandbox_uids: NotRequired[list[str]]
    hint: NotRequired[str]
    next: NotRequired[TaskSubmitReplyNext]


class SandboxListReplySandboxes(TypedDict):
    provider: str
    instance_type: str
    region: str | None
    gpu: str | None
    gpu_count: float | None
    gpu_memory: float | None
    cpu: float | None
    memory: float | None
    disk_gb: float | None
    price_usd_per_hour: float | None
    images: NotRequired[Literal["per_job", "per_machine"] | None]
    preemptible: NotRequired[bool]
    market: Literal["on_demand", "spot"]
    on_demand_price_usd_per_hour: NotRequired[float]
    highest_price_usd_per_hour: NotRequired[float]
    sandbox_uid: str
    status: Literal["provisioning", "running", "cleanup_pending", "terminated"]
    phase: str
    detail: str | None
    end_reason: Literal["released", "expired", "idle", "spend_limit", "operator", "machine_lost", "preempted", "no_capacity", "boot_timeout", "provision_failed"] | None
    experiment_id: str | None
    active_experiment_ids: list[str]
    gpus_seen: float | None
    cost_usd: float | None
    time_limit: float
    requested_at: str
    ordered_at: str | None
    updated_at: str
    expires_at: str | None
    backstop_at: str | None
    terminated_at: str | None
    written_off: bool
    reachable: bool | None
    workdir: str
    experiment_dir: str
    dataset_dir: str
    saved_bytes: float
    saving: SandboxRequestReplySaving | None
    rescued_artifact_id: str | None
    attempts: NotRequired[list[SandboxRequestReplyAttempts]]
    auto_extend: NotRequired[bool]
    idle_timeout_seconds: NotRequired[float]
    image: NotRequired[str]
    retain: NotRequired[list[str]]
    save_every_seconds: NotRequired[float]
    retained_artifact_id: NotRequired[str | None]
    retain_error: NotRequired[str | None]
    retain_skipped: NotRequired[float]
    expires_in_seconds: NotRequired[float]
    usage: NotRequired[SandboxRequestReplyUsage | None]


class SandboxListReply(TypedDict):
    sandboxes: list[SandboxListReplySandboxes]
    next_page: str | None
    expires_in_seconds: NotRequired[float]
    other_sandbox_uids: NotRequired[list[str]]
    hint: NotRequired[str]
    next: NotRequired[TaskSubmitReplyNext]


class SandboxAttachReply(TypedDict):
    provider: NotRequired[str]
    instance_type: NotRequired[str]
    region: NotRequired[str | None]
    gpu: NotRequired[str | None]
    gpu_count: NotRequired[float | None]
    gpu_memory: NotRequired[float | None]
    cpu: NotRequired[float | None]
    memory: NotRequired[float | None]
    disk_gb: NotRequired[float | None]
    price_usd_per_hour: NotRequired[float | None]
    images: NotRequired[Literal["per_job", "per_machine"] | None]
    preemptible: NotRequired[bool]
    market: NotRequired[Literal["on_demand", "spot"]]
    on_demand_price_usd_per_hour: NotRequired[float]
    highest_price_usd_per_hour: NotRequired[float]
    sandbox_uid: NotRequired[str]
    status: Literal["provisioning", "running", "cleanup_pending", "terminated"]
    phase: NotRequired[str]
    detail: NotRequired[str | None]
    end_reason: NotRequired[Literal["released", "expired", "idle", "spend_limit", "operator", "machine_lost", "preempted", "no_capacity", "boot_timeout", "provision_failed"] | None]
    experiment_id: NotRequired[str | None]
    active_experiment_ids: NotRequired[list[str]]
    gpus_seen: NotRequired[float | None]
    cost_usd: NotRequired[float | None]
    time_limit: NotRequired[float]
    requested_at: NotRequired[str]
    ordered_at: NotRequired[str | None]
    updated_at: NotRequired[str]
    expires_at: NotRequired[str | None]
    backstop_at: NotRequired[str | None]
    terminated_at: NotRequired[str | None]
    written_off: NotRequired[bool]
    reachable: NotRequired[bool | None]
    workdir: NotRequired[str]
    experiment_dir: NotRequired[str]
    dataset_dir: NotRequired[str]
    saved_bytes: NotRequired[float]
    saving: NotRequired[SandboxRequestReplySaving | None]
    rescued_artifact_id: NotRequired[str | None]
    attempts: NotRequired[list[SandboxRequestReplyAttempts]]
    auto_extend: NotRequired[bool]
    idle_timeout_seconds: NotRequired[float]
    image: NotRequired[str]
    retain: NotRequired[list[str]]
    save_every_seconds: NotRequired[float]
    retained_artifact_id: NotRequired[str | None]
    retain_error: NotRequired[str | None]
    retain_skipped: NotRequired[float]
    ssh: NotRequired[SandboxRequestReplySsh | None]
    usage: NotRequired[SandboxRequestReplyUsage | None]
    poll_after_seconds: NotRequired[float]
    stale: NotRequired[bool]
    expires_in_seconds: NotRequired[float]
    other_sandbox_uids: NotRequired[list[str]]
    hint: NotRequired[str]
    next: NotRequired[TaskSubmitReplyNext]


class SandboxExtendReply(TypedDict):
    sandbox_uid: str
    expires_at: str | None
    time_limit: float
    expires_in_seconds: NotRequired[float]
    other_sandbox_uids: NotRequired[list[str]]
    hint: NotRequired[str]
    next: NotRequired[TaskSubmitReplyNext]


class SandboxUpdateReply(TypedDict):
    provider: str
    instance_type: str
    region: str | None
    gpu: str | None
    gpu_count: float | None
    gpu_memory: float | None
    cpu: float | None
    memory: float | None
    disk_gb: float | None
    price_usd_per_hour: float | None
    images: NotRequired[Literal["per_job", "per_machine"] | None]
    preemptible: NotRequired[bool]
    market: Literal["on_demand", "spot"]
    on_demand_price_usd_per_hour: NotRequired[float]
    highest_price_usd_per_hour: NotRequired[float]
    sandbox_uid: str
    status: Literal["provisioning", "running", "cleanup_pending", "terminated"]
    phase: str
    detail: str | None
    end_reason: Literal["released", "expired", "idle", "spend_limit", "operator", "machine_lost", "preempted", "no_capacity", "boot_timeout", "provision_failed"] | None
    experiment_id: str | None
    active_experiment_ids: list[str]
    gpus_seen: float | None
    cost_usd: float | None
    time_limit: float
    requested_at: str
    ordered_at: str | None
    updated_at: str
    expires_at: str | None
    backstop_at: str | None
    terminated_at: str | None
    written_off: bool
    reachable: bool | None
    workdir: str
    experiment_dir: str
    dataset_dir: str
    saved_bytes: float
    saving: SandboxRequestReplySaving | None
    rescued_artifact_id: str | None
    attempts: NotRequired[list[SandboxRequestReplyAttempts]]
    auto_extend: NotRequired[bool]
    idle_timeout_seconds: NotRequired[float]
    image: NotRequired[str]
    retain: NotRequired[list[str]]
    save_every_seconds: NotRequired[float]
    retained_artifact_id: NotRequired[str | None]
    retain_error: NotRequired[str | None]
    retain_skipped: NotRequired[float]
    expires_in_seconds: NotRequired[float]
    other_sandbox_uids: NotRequired[list[str]]
    hint: NotRequired[str]
    next: NotRequired[TaskSubmitReplyNext]


class SandboxWriteReply(TypedDict):
    sandbox_uid: str
    paths: list[str]
    expires_in_seconds: NotRequired[float]
    other_sandbox_uids: NotRequired[list[str]]
    hint: NotRequired[str]
    next: NotRequired[TaskSubmitReplyNext]


class SandboxRunReplyOutputs(TypedDict):
    stream: Literal["stdout", "stderr"]
    total_length: float
    available_start: float


class SandboxRunReply(TypedDict):
    job_id: str
    id: str
    kind: Literal["run", "merv_run", "copy_out", "copy_in"]
    label: str
    name: str
    command: str
    image: str | None
    sandbox_uid: str
    experiment_id: str | None
    state: Literal["queued", "running", "succeeded", "failed", "timed_out", "cancelled"]
    status: Literal["running", "finished", "lost", "unknown"]
    exit_code: float | None
    reason: Literal["exit", "launch_failed", "timeout", "cancel", "lease_ended", "lost", "machine_lost"] | None
    cause: Literal["out_of_memory", "gpu_out_of_memory", "disk_full", "preempted", "stalled"] | None
    detail: str | None
    usage: TaskGetReplyTrialsUsage | None
    quiet_seconds: float | None
    cursor: str
    created_at: str
    started_at: str | None
    finished_at: str | None
    outputs: list[SandboxRunReplyOutputs]
    artifact_id: str | None
    saved_bytes: float
    killed_leftovers: bool | None
    wait_url: str
    stdout_tail: NotRequired[str]
    stderr_tail: NotRequired[str]
    stdout_truncated: NotRequired[bool]
    stderr_truncated: NotRequired[bool]
    warnings: NotRequired[list[Literal["mixed_line_ends", "timeout_outlasts_lease"]]]
    expires_in_seconds: NotRequired[float]
    other_sandbox_uids: NotRequired[list[str]]
    hint: NotRequired[str]
    next: NotRequired[TaskSubmitReplyNext]


class SandboxJobReplyOutput(TypedDict):
    stream: Literal["stdout", "stderr"]
    text: str
    start: float
    end: float
    total_length: float
    available_start: float
    complete: bool
    truncated: bool


class SandboxJobReply(TypedDict):
    job_id: str
    id: str
    kind: Literal["run", "merv_run", "copy_out", "copy_in"]
    label: str
    name: str
    command: str
    image: str | None
    sandbox_uid: str
    experiment_id: str | None
    state: Literal["queued", "running", "succeeded", "failed", "timed_out", "cancelled"]
    status: Literal["running", "finished", "lost", "unknown"]
    exit_code: float | None
    reason: Literal["exit", "launch_failed", "timeout", "cancel", "lease_ended", "lost", "machine_lost"] | None
    cause: Literal["out_of_memory", "gpu_out_of_memory", "disk_full", "preempted", "stalled"] | None
    detail: str | None
    usage: TaskGetReplyTrialsUsage | None
    quiet_seconds: float | None
    cursor: str
    created_at: str
    started_at: str | None
    finished_at: str | None
    outputs: list[SandboxRunReplyOutputs]
    artifact_id: str | None
    saved_bytes: float
    killed_leftovers: bool | None
    wait_url: str
    output: NotRequired[SandboxJobReplyOutput]
    expires_in_seconds: NotRequired[float]
    other_sandbox_uids: NotRequired[list[str]]
    hint: NotRequired[str]
    next: NotRequired[TaskSubmitReplyNext]


class SandboxRunsReplyRuns(TypedDict):
    job_id: str
    id: str
    kind: Literal["run", "merv_run", "copy_out", "copy_in"]
    label: str
    name: str
    command: str
    image: str | None
    sandbox_uid: str
    experiment_id: str | None
    state: Literal["queued", "running", "succeeded", "failed", "timed_out", "cancelled"]
    status: Literal["running", "finished", "lost", "unknown"]
    exit_code: float | None
    reason: Literal["exit", "launch_failed", "timeout", "cancel", "lease_ended", "lost", "machine_lost"] | None
    cause: Literal["out_of_memory", "gpu_out_of_memory", "disk_full", "preempted", "stalled"] | None
    detail: str | None
    usage: TaskGetReplyTrialsUsage | None
    quiet_seconds: float | None
    cursor: str
    created_at: str
    started_at: str | None
    finished_at: str | None
    outputs: list[SandboxRunReplyOutputs]
    artifact_id: str | None
    saved_bytes: float
    killed_leftovers: bool | None
    wait_url: str


class SandboxRunsReply(TypedDict):
    runs: list[SandboxRunsReplyRuns]
    next_page: str | None
    expires_in_seconds: NotRequired[float]
    other_sandbox_uids: NotRequired[list[str]]
    hint: NotRequired[str]
    next: NotRequired[TaskSubmitReplyNext]


class SandboxTerminalReply(TypedDict):
    available: bool
    job_id: str | None
    job_state: Literal["queued", "running", "succeeded", "failed", "timed_out", "cancelled"] | None
    command_running: bool
    last_exit_code: float | None
    truncated: bool
    transcript: str
    expires_in_seconds: NotRequired[float]
    other_sandbox_uids: NotRequired[list[str]]
    hint: NotRequired[str]
    next: NotRequired[TaskSubmitReplyNext]


class SandboxReadReplyEntries(TypedDict):
    path: str
    kind: Literal["file", "folder", "link", "special"]
    size_bytes: float | None
    modified_at: str | None


class SandboxReadReply(TypedDict):
    kind: Literal["text", "folder", "image", "binary"]
    path: str
    size_bytes: NotRequired[float | None]
    text: NotRequired[str]
    start: NotRequired[float]
    end: NotRequired[float]
    total_length: NotRequired[float]
    truncated: NotRequired[bool]
    entries: NotRequired[list[SandboxReadReplyEntries]]
    next_page: NotRequired[str | None]
    media_type: NotRequired[str]
    base64: NotRequired[str]
    sandbox_uid: str
    artifact_id: NotRequired[str]
    expires_in_seconds: NotRequired[float]
    other_sandbox_uids: NotRequired[list[str]]
    hint: NotRequired[str]
    next: NotRequired[TaskSubmitReplyNext]


class SandboxUsageReply(TypedDict):
    sandbox_uid: str
    samples: list[SandboxRequestReplyUsage]
    expires_in_seconds: NotRequired[float]
    other_sandbox_uids: NotRequired[list[str]]
    hint: NotRequired[str]
    next: NotRequired[TaskSubmitReplyNext]


class SandboxPullOutputsReplySkipped(TypedDict):
    path: str
    reason: str


class SandboxPullOutputsReplyLinks(TypedDict):
    path: str
    target: str


class SandboxPullOutputsReply(TypedDict):
    sandbox_uid: str
    ssh: SandboxRequestReplySsh
    paths: list[str]
    missing: list[str]
    skipped: list[SandboxPullOutputsReplySkipped]
    links: list[SandboxPullOutputsReplyLinks]
    command: str
    expires_in_seconds: NotRequired[float]
    other_sandbox_uids: NotRequired[list[str]]
    hint: NotRequired[str]
    next: NotRequired[TaskSubmitReplyNext]


class SandboxReleaseReplySandboxes(TypedDict):
    provider: str
    instance_type: str
    region: str | None
    gpu: str | None
    gpu_count: float | None
    gpu_memory: float | None
    cpu: float | None
    memory: float | None
    disk_gb: float | None
    price_usd_per_hour: float | None
    images: NotRequired[Literal["per_job", "per_machine"] | None]
    preemptible: NotRequired[bool]
    market: Literal["on_demand", "spot"]
    on_demand_price_usd_per_hour: NotRequired[float]
    highest_price_usd_per_hour: NotRequired[float]
    sandbox_uid: str
    status: Literal["provisioning", "running", "cleanup_pending", "terminated"]
    phase: str
    detail: str | None
    end_reason: Literal["released", "expired", "idle", "spend_limit", "operator", "machine_lost", "preempted", "no_capacity", "boot_timeout", "provision_failed"] | None
    experiment_id: str | None
    active_experiment_ids: list[str]
    gpus_seen: float | None
    cost_usd: float | None
    time_limit: float
    requested_at: str
    ordered_at: str | None
    updated_at: str
    expires_at: str | None
    backstop_at: str | None
    terminated_at: str | None
    written_off: bool
    reachable: bool | None
    workdir: str
    experiment_dir: str
    dataset_dir: str
    saved_bytes: float
    saving: SandboxRequestReplySaving | None
    rescued_artifact_id: str | None
    attempts: NotRequired[list[SandboxRequestReplyAttempts]]
    auto_extend: NotRequired[bool]
    idle_timeout_seconds: NotRequired[float]
    image: NotRequired[str]
    retain: NotRequired[list[str]]
    save_every_seconds: NotRequired[float]
    retained_artifact_id: NotRequired[str | None]
    retain_error: NotRequired[str | None]
    retain_skipped: NotRequired[float]


class SandboxReleaseReplyChecklistRunningJobs(TypedDict):
    job_id: str
    kind: Literal["run", "merv_run", "copy_out", "copy_in"]
    label: str
    name: str
    experiment_id: str | None


class SandboxReleaseReplyChecklistArtifacts(TypedDict):
    name: str
    status: Literal["uploading", "available", "partial", "failed", "expired", "deleted"]
    size_bytes: float | None
    artifact_id: str


class SandboxReleaseReplyChecklistObjects(TypedDict):
    name: str
    status: Literal["uploading", "available", "partial", "failed", "expired", "deleted"]
    size_bytes: float | None
    object_id: str


class SandboxReleaseReplyChecklistWorkspace(TypedDict):
    path: str
    size_bytes: float | None


class SandboxReleaseReplyChecklist(TypedDict):
    sandbox_uid: str
    rescue_mib: float
    running_jobs: list[SandboxReleaseReplyChecklistRunningJobs]
    artifacts: list[SandboxReleaseReplyChecklistArtifacts]
    objects: list[SandboxReleaseReplyChecklistObjects]
    retain: list[str]
    other_experiments: list[str]
    workspace: list[SandboxReleaseReplyChecklistWorkspace] | None


class SandboxReleaseReply(TypedDict):
    status: Literal["confirmation_required", "detached", "cleanup_pending", "terminated"]
    released: bool
    sandboxes: NotRequired[list[SandboxReleaseReplySandboxes]]
    hint: NotRequired[str]
    next: NotRequired[TaskSubmitReplyNext]
    detached: NotRequired[list[str]]
    pending_release: NotRequired[list[SandboxReleaseReplySandboxes]]
    checklist: NotRequired[list[SandboxReleaseReplyChecklist]]
    expires_in_seconds: NotRequired[float]
    other_sandbox_uids: NotRequired[list[str]]


class ArtifactUploadReply(TypedDict):
    artifact_id: str
    title: str | None
    name: str
    status: Literal["uploading", "available", "partial", "failed", "expired", "deleted"]
    error: str | None
    skipped: list[SandboxPullOutputsReplySkipped]
    sha256: str | None
    size_bytes: float | None
    file_count: float | None
    saved_at: str | None
    source: Literal["outputs", "retain", "rescue", "upload", "storage"]
    job_id: str | None
    sandbox_uid: str | None
    experiment_id: str | None
    pinned: bool
    created_at: str
    expires_at: str | None
    download_url: str | None
    run: str
    hint: NotRequired[str]
    next: NotRequired[TaskSubmitReplyNext]


class ArtifactGetReplyFiles(TypedDict):
    path: str
    size_bytes: float


class ArtifactGetReply(TypedDict):
    artifact_id: str
    title: str | None
    name: str
    status: Literal["uploading", "available", "partial", "failed", "expired", "deleted"]
    error: str | None
    skipped: list[SandboxPullOutputsReplySkipped]
    sha256: str | None
    size_bytes: float | None
    file_count: float | None
    saved_at: str | None
    source: Literal["outputs", "retain", "rescue", "upload", "storage"]
    job_id: str | None
    sandbox_uid: str | None
    experiment_id: str | None
    pinned: bool
    created_at: str
    expires_at: str | None
    download_url: str | None
    kind: NotRequired[Literal["text", "folder", "image", "binary"]]
    path: NotRequired[str]
    text: NotRequired[str]
    start: NotRequired[float]
    end: NotRequired[float]
    total_length: NotRequired[float]
    truncated: NotRequired[bool]
    entries: NotRequired[list[SandboxReadReplyEntries]]
    next_page: NotRequired[str | None]
    media_type: NotRequired[str]
    base64: NotRequired[str]
    files: NotRequired[list[ArtifactGetReplyFiles] | None]
    hint: NotRequired[str]
    next: NotRequired[TaskSubmitReplyNext]


class ArtifactListReplyArtifacts(TypedDict):
    artifact_id: str
    title: str | None
    name: str
    status: Literal["uploading", "available", "partial", "failed", "expired", "deleted"]
    error: str | None
    sha256: str | None
    size_bytes: float | None
    file_count: float | None
    saved_at: str | None
    source: Literal["outputs", "retain", "rescue", "upload", "storage"]
    job_id: str | None
    sandbox_uid: str | None
    experiment_id: str | None
    pinned: bool
    created_at: str
    expires_at: str | None


class ArtifactListReply(TypedDict):
    artifacts: list[ArtifactListReplyArtifacts]
    next_page: str | None


class StorageSubmitReplyObject(TypedDict):
    id: str
    name: str
    version: float
    kind: Literal["dataset", "model", "other", "artifact"]
    folder: bool
    status: Literal["uploading", "available", "partial", "failed", "expired", "deleted"]
    error: str | None
    content_sha256: str | None
    size_bytes: float | None
    file_count: float | None
    skipped: list[SandboxPullOutputsReplySkipped]
    pinned: bool
    created_at: str
    expires_at: str | None


class StorageSubmitReply(TypedDict):
    object: StorageSubmitReplyObject
    run: NotRequired[str]
    upload_url: NotRequired[str]
    job: NotRequired[SandboxRunsReplyRuns]
    expires_in_seconds: NotRequired[float]
    other_sandbox_uids: NotRequired[list[str]]
    hint: NotRequired[str]
    next: NotRequired[TaskSubmitReplyNext]


class StorageFindReply(TypedDict):
    object: NotRequired[StorageSubmitReplyObject]
    download_url: NotRequired[str | None]
    objects: NotRequired[list[StorageSubmitReplyObject]]
    next_page: NotRequired[str | None]


class StorageFetchReply(TypedDict):
    object: StorageSubmitReplyObject
    run: NotRequired[str]
    upload_url: NotRequired[str]
    job: NotRequired[SandboxRunsReplyRuns]
    expires_in_seconds: NotRequired[float]
    other_sandbox_uids: NotRequired[list[str]]
    hint: NotRequired[str]
    next: NotRequired[TaskSubmitReplyNext]


class StorageObjectReply(TypedDict):
    object: StorageSubmitReplyObject


class ExperimentGetReplyEvents(TypedDict):
    type: str
    status: Literal["planned", "running", "interrupted", "complete"]
    at: str
    evidence: NotRequired[Any]
    job_id: NotRequired[str]
    sandbox_uid: NotRequired[str]


class ExperimentGetReply(TypedDict):
    experiment_id: str
    status: Literal["planned", "running", "interrupted", "complete"]
    allows_execution: bool
    sandbox_uids: list[str]
    cost_usd: float
    events: list[ExperimentGetReplyEvents]


class ExperimentListReplyExperiments(TypedDict):
    experiment_id: str
    status: Literal["planned", "running", "interrupted", "complete"]
    allows_execution: bool
    sandbox_uids: list[str]
    cost_usd: float
    last_used_at: str


class ExperimentListReply(TypedDict):
    experiments: list[ExperimentListReplyExperiments]
    next_page: str | None


class ExperimentTransitionReply(TypedDict):
    experiment_id: str
    status: Literal["planned", "running", "interrupted", "complete"]
    allows_execution: bool
    sandbox_uids: list[str]
    cost_usd: float
    events: list[ExperimentGetReplyEvents]


class SpendReportReplyToday(TypedDict):
    accrued_usd: float
    committed_usd: float


class SpendReportReplySpot(TypedDict):
    cost_usd: float
    on_demand_cost_usd: float


class SpendReportReplyByDay(TypedDict):
    accrued_usd: float
    committed_usd: float
    day: str


class SpendReportReplyByProvider(TypedDict):
    accrued_usd: float
    committed_usd: float
    provider: str


class SpendReportReplyByExperiment(TypedDict):
    accrued_usd: float
    committed_usd: float
    experiment_id: str
    left_usd: float | None


class SpendReportReplyLimits(TypedDict):
    accrued_usd: float
    committed_usd: float
    limit: str
    provider: str | None
    size: float
    left_usd: float
    resets_at: str | None


class SpendReportReply(TypedDict):
    today: SpendReportReplyToday
    month: SpendReportReplyToday
    all_time: SpendReportReplyToday
    usd_per_hour: float
    spot: NotRequired[SpendReportReplySpot]
    by_day: list[SpendReportReplyByDay]
    by_provider: list[SpendReportReplyByProvider]
    by_experiment: list[SpendReportReplyByExperiment]
    limits: list[SpendReportReplyLimits]


class SecretListReplySecrets(TypedDict):
    name: str
    updated_at: str


class SecretListReply(TypedDict):
    secrets: list[SecretListReplySecrets]
    next_page: None


class ProjectCreateReply(TypedDict):
    require_approval: bool
    paused: bool
    max_lifetime_seconds: int | None
    max_sandboxes: int | None
    daily_limit_usd: float | None
    monthly_limit_usd: float | None
    experiment_limit_usd: float | None
    max_price_usd_per_hour: float | None
    max_save_seconds: int
    backstop_seconds: int
    rescue_mib: int
    project_id: str
    name: str
    created_at: str
    webhook_url: str | None
    api_key: str
    key_id: str
    hint: NotRequired[str]
    next: NotRequired[TaskSubmitReplyNext]


class ProjectListReplyProjects(TypedDict):
    require_approval: bool
    paused: bool
    max_lifetime_seconds: int | None
    max_sandboxes: int | None
    daily_limit_usd: float | None
    monthly_limit_usd: float | None
    experiment_limit_usd: float | None
    max_price_usd_per_hour: float | None
    max_save_seconds: int
    backstop_seconds: int
    rescue_mib: int
    project_id: str
    name: str
    created_at: str
    webhook_url: str | None


class ProjectListReply(TypedDict):
    projects: list[ProjectListReplyProjects]
    next_page: str | None


class ProjectUpdateReply(TypedDict):
    require_approval: bool
    paused: bool
    max_lifetime_seconds: int | None
    max_sandboxes: int | None
    daily_limit_usd: float | None
    monthly_limit_usd: float | None
    experiment_limit_usd: float | None
    max_price_usd_per_hour: float | None
    max_save_seconds: int
    backstop_seconds: int
    rescue_mib: int
    project_id: str
    name: str
    created_at: str
    webhook_url: str | None
    webhook_secret: NotRequired[str]
    hint: NotRequired[str]
    next: NotRequired[TaskSubmitReplyNext]


class KeyCreateReply(TypedDict):
    key_id: str
    project_id: str
    name: str
    created_at: str
    revoked_at: str | None
    api_key: str
    hint: NotRequired[str]
    next: NotRequired[TaskSubmitReplyNext]


class KeyListReplyKeys(TypedDict):
    key_id: str
    project_id: str
    name: str
    created_at: str
    revoked_at: str | None


class KeyListReply(TypedDict):
    keys: list[KeyListReplyKeys]
    next_page: str | None


class KeyRevokeReply(TypedDict):
    key_id: str
    project_id: str
    name: str
    created_at: str
    revoked_at: str | None


class ProviderConfigureReply(TypedDict):
    provider: str
    configured: bool
    enabled: bool
    verified_at: str | None
    verify_error: str | None
    daily_limit_usd: float | None
    settings: dict[str, Any]


class ProviderVerifyReply(TypedDict):
    provider: str
    ok: bool
    message: str


class ProviderListReplyProvidersCredentialFields(TypedDict):
    name: str
    type: str
    required: bool
    description: str | None
    default: Any


class ProviderListReplyProviders(TypedDict):
    provider: str
    configured: bool
    enabled: bool
    verified_at: str | None
    verify_error: str | None
    daily_limit_usd: float | None
    settings: dict[str, Any]
    title: str
    has_backstop: bool
    credential_fields: list[ProviderListReplyProvidersCredentialFields]
    setting_fields: list[ProviderListReplyProvidersCredentialFields]


class ProviderListReply(TypedDict):
    providers: list[ProviderListReplyProviders]
    next_page: None


class SandboxTerminateReply(TypedDict):
    status: Literal["cleanup_pending", "terminated"]
    released: bool
    sandboxes: list[SandboxReleaseReplySandboxes]
    hint: NotRequired[str]
    next: NotRequired[TaskSubmitReplyNext]


class SecretSetReply(TypedDict):
    name: str


class SecretDeleteReply(TypedDict):
    name: str
    deleted: bool


class AuditListReplyEntriesChanges(TypedDict):
    field: str
    old: Any
    new: Any


class AuditListReplyEntries(TypedDict):
    id: str
    at: str
    caller: str
    tool: str
    outcome: str
    project_id: str | None
    sandbox_uid: str | None
    job_id: str | None
    subject: str | None
    changes: list[AuditListReplyEntriesChanges]


class AuditListReply(TypedDict):
    entries: list[AuditListReplyEntries]
    next_page: str | None


class Tools(ABC):
    """A method for each tool. An argument that is None is left out, and takes the service's default."""

    @abstractmethod
    def call(self, tool: str, arguments: Mapping[str, Any] | None = None) -> Any: ...

    def task_submit(
        self,
        *,
        project_id: str | None = None,
        command: str,
        name: str | None = None,
        experiment_id: str | None = None,
        matrix: Mapping[str, Sequence[Any]] | None = None,
        trials: Sequence[Mapping[str, Any]] | None = None,
        files: Mapping[str, str] | None = None,
        inputs: Sequence[Mapping[str, Any]] | None = None,
        setup: str | None = None,
        instance_type: str | None = None,
        provider: str | None = None,
        region: str | None = None,
        gpu: str | None = None,
        gpu_count: float | None = None,
        gpu_memory: float | None = None,
        cpu: float | None = None,
        memory: float | None = None,
        disk_gb: int | None = None,
        market: Literal["on_demand", "spot", "any"] | None = None,
        max_price_usd_per_hour: float | None = None,
        max_machines: int | None = None,
        gpus_per_trial: int | None = None,
        trials_per_machine: int | None = None,
        budget_usd: float | None = None,
        retries: int | None = None,
        max_recoveries: int | None = None,
        wait_for_capacity_seconds: int | None = None,
        image: str | None = None,
        registry_secret: str | None = None,
        timeout_seconds: int | None = None,
        stall_timeout_seconds: int | None = None,
        save_every_seconds: int | None = None,
        stop_grace_seconds: int | None = None,
        env: Mapping[str, str] | None = None,
        secrets: Sequence[str] | None = None,
        idempotency_key: str | None = None,
    ) -> TaskSubmitReply:
        """Run a command or a sweep to its end: rents machines, keeps results, recovers from lost machines, gives them back. Write checkpoints and metrics.json to $MERV_OUTPUT_DIR, which is restored for each new attempt."""
        return cast(TaskSubmitReply, self.call("task.submit", {
            "project_id": project_id,
            "command": command,
            "name": name,
            "experiment_id": experiment_id,
            "matrix": matrix,
            "trials": trials,
            "files": files,
            "inputs": inputs,
            "setup": setup,
            "instance_type": instance_type,
            "provider": provider,
            "region": region,
            "gpu": gpu,
            "gpu_count": gpu_count,
            "gpu_memory": gpu_memory,
            "cpu": cpu,
            "memory": memory,
            "disk_gb": disk_gb,
            "market": market,
            "max_price_usd_per_hour": max_price_usd_per_hour,
            "max_machines": max_machines,
            "gpus_per_trial": gpus_per_trial,
            "trials_per_machine": trials_per_machine,
            "budget_usd": budget_usd,
            "retries": retries,
            "max_recoveries": max_recoveries,
            "wait_for_capacity_seconds": wait_for_capacity_seconds,
            "image": image,
            "registry_secret": registry_secret,
            "timeout_seconds": timeout_seconds,
            "stall_timeout_seconds": stall_timeout_seconds,
            "save_every_seconds": save_every_seconds,
            "stop_grace_seconds": stop_grace_seconds,
            "env": env,
            "secrets": secrets,
            "idempotency_key": idempotency_key,
        }))

    def task_get(
        self,
        *,
        project_id: str | None = None,
        task_id: str,
        wait_seconds: float | None = None,
        after: str | None = None,
        state: Literal["queued", "running", "succeeded", "failed", "cancelled"] | None = None,
        sort: str | None = None,
        limit: int | None = None,
        page: str | None = None,
    ) -> TaskGetReply:
        """Read or wait for a task, with its trials' metrics and its failures."""
        return cast(TaskGetReply, self.call("task.get", {
            "project_id": project_id,
            "task_id": task_id,
            "wait_seconds": wait_seconds,
            "after": after,
            "state": state,
            "sort": sort,
            "limit": limit,
            "page": page,
        }))

    def task_list(
        self,
        *,
        project_id: str | None = None,
        state: Literal["queued", "running", "succeeded", "failed", "cancelled"] | None = None,
        experiment_id: str | None = None,
        limit: int | None = None,
        page: str | None = None,
    ) -> TaskListReply:
        """List tasks, newest first."""
        return cast(TaskListReply, self.call("task.list", {
            "project_id": project_id,
            "state": state,
            "experiment_id": experiment_id,
            "limit": limit,
            "page": page,
        }))

    def task_cancel(
        self,
        *,
        project_id: str | None = None,
        task_id: str,
        trials: Sequence[int] | None = None,
    ) -> TaskCancelReply:
        """Stop a task, or some trials. Their saves are kept."""
        return cast(TaskCancelReply, self.call("task.cancel", {
            "project_id": project_id,
            "task_id": task_id,
            "trials": trials,
        }))

    def task_resume(
        self,
        *,
        project_id: str | None = None,
        task_id: str,
        trials: Sequence[int] | None = None,
        budget_usd: float | None = None,
        idempotency_key: str | None = None,
    ) -> TaskResumeReply:
        """Queue again the trials that did not succeed, from their last saves. budget_usd is the new total."""
        return cast(TaskResumeReply, self.call("task.resume", {
            "project_id": project_id,
            "task_id": task_id,
            "trials": trials,
            "budget_usd": budget_usd,
            "idempotency_key": idempotency_key,
        }))

    def sandbox_options(
        self,
        *,
        project_id: str | None = None,
        provider: str | None = None,
        region: str | None = None,
        gpu: str | None = None,
        gpu_count: float | None = None,
        gpu_memory: float | None = None,
        cpu: float | None = None,
        memory: float | None = None,
        disk_gb: int | None = None,
        market: Literal["on_demand", "spot", "any"] | None = None,
        limit: int | None = None,
        page: str | None = None,
    ) -> SandboxOptionsReply:
        """List machines for rent, available and cheapest first. Numbers are minimums."""
        return cast(SandboxOptionsReply, self.call("sandbox.options", {
            "project_id": project_id,
            "provider": provider,
            "region": region,
            "gpu": gpu,
            "gpu_count": gpu_count,
            "gpu_memory": gpu_memory,
            "cpu": cpu,
            "memory": memory,
            "disk_gb": disk_gb,
            "market": market,
            "limit": limit,
            "page": page,
        }))

    def sandbox_request(
        self,
        *,
        project_id: str | None = None,
        public_key: str | None = None,
        experiment_id: str | None = None,
        instance_type: str | None = None,
        provider: str | None = None,
        region: str | None = None,
        gpu: str | None = None,
        gpu_count: float | None = None,
        gpu_memory: float | None = None,
        cpu: float | None = None,
        memory: float | None = None,
        disk_gb: int | None = None,
        market: Literal["on_demand", "spot", "any"] | None = None,
        time_limit: int | None = None,
        additional: bool | None = None,
        select: Literal["cheapest"] | None = None,
        max_price_usd_per_hour: float | None = None,
        wait_for_capacity_seconds: int | None = None,
        auto_extend: bool | None = None,
        idle_timeout_seconds: int | None = None,
        image: str | None = None,
        registry_secret: str | None = None,
        retain: Sequence[str] | None = None,
        save_every_seconds: int | None = None,
        idempotency_key: str | None = None,
        wait_seconds: float | None = None,
    ) -> SandboxRequestReply:
        """Rent a machine. It bills until it is released or expires. Without instance_type or select it only lists options."""
        return cast(SandboxRequestReply, self.call("sandbox.request", {
            "project_id": project_id,
            "public_key": public_key,
            "experiment_id": experiment_id,
            "instance_type": instance_type,
            "provider": provider,
            "region": region,
            "gpu": gpu,
            "gpu_count": gpu_count,
            "gpu_memory": gpu_memory,
            "cpu": cpu,
            "memory": memory,
            "disk_gb": disk_gb,
            "market": market,
            "time_limit": time_limit,
            "additional": additional,
            "select": select,
            "max_price_usd_per_hour": max_price_usd_per_hour,
            "wait_for_capacity_seconds": wait_for_capacity_seconds,
            "auto_extend": auto_extend,
            "idle_timeout_seconds": idle_timeout_seconds,
            "image": image,
            "registry_secret": registry_secret,
            "retain": retain,
            "save_every_seconds": save_every_seconds,
            "idempotency_key": idempotency_key,
            "wait_seconds": wait_seconds,
        }))

    def sandbox_get(
        self,
        *,
        project_id: str | None = None,
        sandbox_uid: str | None = None,
        experiment_id: str | None = None,
        public_key: str | None = None,
        wait_seconds: float | None = None,
    ) -> SandboxGetReply:
        """A machine's facts, with a fresh SSH certificate while it runs. The wait ends at running or terminated."""
        return cast(SandboxGetReply, self.call("sandbox.get", {
            "project_id": project_id,
            "sandbox_uid": sandbox_uid,
            "experiment_id": experiment_id,
            "public_key": public_key,
            "wait_seconds": wait_seconds,
        }))

    def sandbox_list(
        self,
        *,
        project_id: str | None = None,
        status: Literal["provisioning", "running", "cleanup_pending", "terminated"] | None = None,
        limit: int | None = None,
        page: str | None = None,
    ) -> SandboxListReply:
        """The project's machines, newest first."""
        return cast(SandboxListReply, self.call("sandbox.list", {
            "project_id": project_id,
            "status": status,
            "limit": limit,
            "page": page,
        }))

    def sandbox_attach(
        self,
        *,
        project_id: str | None = None,
        sandbox_uid: str,
        experiment_id: str,
        public_key: str | None = None,
    ) -> SandboxAttachReply:
        """Share a running machine with another experiment."""
        return cast(SandboxAttachReply, self.call("sandbox.attach", {
            "project_id": project_id,
            "sandbox_uid": sandbox_uid,
            "experiment_id": experiment_id,
            "public_key": public_key,
        }))

    def sandbox_extend(
        self,
        *,
        project_id: str | None = None,
        sandbox_uid: str | None = None,
        experiment_id: str | None = None,
        seconds: int | None = None,
        idempotency_key: str | None = None,
    ) -> SandboxExtendReply:
        """Add seconds to a live machine's expiry, if the limits allow."""
        return cast(SandboxExtendReply, self.call("sandbox.extend", {
            "project_id": project_id,
            "sandbox_uid": sandbox_uid,
            "experiment_id": experiment_id,
            "seconds": seconds,
            "idempotency_key": idempotency_key,
        }))

    def sandbox_update(
        self,
        *,
        project_id: str | None = None,
        sandbox_uid: str | None = None,
        experiment_id: str | None = None,
        retain: Sequence[str] | None = None,
        save_every_seconds: int | None = None,
        auto_extend: bool | None = None,
        idle_timeout_seconds: int | None = None,
        clear: Sequence[Literal["retain", "save_every_seconds", "auto_extend", "idle_timeout_seconds"]] | None = None,
    ) -> SandboxUpdateReply:
        """Change what a live machine saves, and when it extends or ends itself."""
        return cast(SandboxUpdateReply, self.call("sandbox.update", {
            "project_id": project_id,
            "sandbox_uid": sandbox_uid,
            "experiment_id": experiment_id,
            "retain": retain,
            "save_every_seconds": save_every_seconds,
            "auto_extend": auto_extend,
            "idle_timeout_seconds": idle_timeout_seconds,
            "clear": clear,
        }))

    def sandbox_write(
        self,
        *,
        project_id: str | None = None,
        sandbox_uid: str | None = None,
        experiment_id: str | None = None,
        files: Mapping[str, str],
    ) -> SandboxWriteReply:
        """Write {path: text} into /workspace, up to 1 MiB. A file that starts with #! is executable."""
        return cast(SandboxWriteReply, self.call("sandbox.write", {
            "project_id": project_id,
            "sandbox_uid": sandbox_uid,
            "experiment_id": experiment_id,
            "files": files,
        }))

    def sandbox_run(
        self,
        *,
        project_id: str | None = None,
        sandbox_uid: str | None = None,
        experiment_id: str | None = None,
        command: str,
        name: str | None = None,
        cwd: str | None = None,
        outputs: str | None = None,
        image: str | None = None,
        registry_secret: str | None = None,
        timeout_seconds: int | None = None,
        stall_timeout_seconds: int | None = None,
        save_every_seconds: int | None = None,
        stop_grace_seconds: int | None = None,
        env: Mapping[str, str] | None = None,
        secrets: Sequence[str] | None = None,
        idempotency_key: str | None = None,
        wait_seconds: float | None = None,
    ) -> SandboxRunReply:
        """Start a durable job. It runs once and outlives any connection. With wait_seconds it waits and adds log tails."""
        return cast(SandboxRunReply, self.call("sandbox.run", {
            "project_id": project_id,
            "sandbox_uid": sandbox_uid,
            "experiment_id": experiment_id,
            "command": command,
            "name": name,
            "cwd": cwd,
            "outputs": outputs,
            "image": image,
            "registry_secret": registry_secret,
            "timeout_seconds": timeout_seconds,
            "stall_timeout_seconds": stall_timeout_seconds,
            "save_every_seconds": save_every_seconds,
            "stop_grace_seconds": stop_grace_seconds,
            "env": env,
            "secrets": secrets,
            "idempotency_key": idempotency_key,
            "wait_seconds": wait_seconds,
        }))

    def sandbox_job(
        self,
        *,
        project_id: str | None = None,
        job_id: str,
        after: str | None = None,
        wait_seconds: float | None = None,
        cancel: bool | None = None,
        stream: Literal["stdout", "stderr"] | None = None,
        tail: int | None = None,
        offset: int | None = None,
        limit: int | None = None,
        gather_seconds: float | None = None,
    ) -> SandboxJobReply:
        """Read, wait for or cancel a job. Give stream for its log: the last tail bytes, or limit bytes from offset."""
        return cast(SandboxJobReply, self.call("sandbox.job", {
            "project_id": project_id,
            "job_id": job_id,
            "after": after,
            "wait_seconds": wait_seconds,
            "cancel": cancel,
            "stream": stream,
            "tail": tail,
            "offset": offset,
            "limit": limit,
            "gather_seconds": gather_seconds,
        }))

    def sandbox_runs(
        self,
        *,
        project_id: str | None = None,
        sandbox_uid: str | None = None,
        experiment_id: str | None = None,
        state: Literal["queued", "running", "succeeded", "failed", "timed_out", "cancelled"] | None = None,
        wait_seconds: float | None = None,
        limit: int | None = None,
        page: str | None = None,
    ) -> SandboxRunsReply:
        """List jobs and merv_run launches, newest first. The wait ends when a pending one changes."""
        return cast(SandboxRunsReply, self.call("sandbox.runs", {
            "project_id": project_id,
            "sandbox_uid": sandbox_uid,
            "experiment_id": experiment_id,
            "state": state,
            "wait_seconds": wait_seconds,
            "limit": limit,
            "page": page,
        }))

    def sandbox_terminal(
        self,
        *,
        project_id: str | None = None,
        sandbox_uid: str | None = None,
        experiment_id: str | None = None,
        tail: int | None = None,
    ) -> SandboxTerminalReply:
        """The tail of the latest job's output, as a terminal would show it."""
        return cast(SandboxTerminalReply, self.call("sandbox.terminal", {
            "project_id": project_id,
            "sandbox_uid": sandbox_uid,
            "experiment_id": experiment_id,
            "tail": tail,
        }))

    def sandbox_read(
        self,
        *,
        project_id: str | None = None,
        sandbox_uid: str | None = None,
        experiment_id: str | None = None,
        path: str | None = None,
        tail: int | None = None,
        offset: int | None = None,
        limit: int | None = None,
        page: str | None = None,
    ) -> SandboxReadReply:
        """See a folder, text or image in /workspace. After the machine has ended, what was kept of it."""
        return cast(SandboxReadReply, self.call("sandbox.read", {
            "project_id": project_id,
            "sandbox_uid": sandbox_uid,
            "experiment_id": experiment_id,
            "path": path,
            "tail": tail,
            "offset": offset,
            "limit": limit,
            "page": page,
        }))

    def sandbox_usage(
        self,
        *,
        project_id: str | None = None,
        sandbox_uid: str | None = None,
        experiment_id: str | None = None,
        job_id: str | None = None,
        points: int | None = None,
    ) -> SandboxUsageReply:
        """A machine's CPU, memory, disk and GPU use over time, or during one job. Each point has its stretch's peaks."""
        return cast(SandboxUsageReply, self.call("sandbox.usage", {
            "project_id": project_id,
            "sandbox_uid": sandbox_uid,
            "experiment_id": experiment_id,
            "job_id": job_id,
            "points": points,
        }))

    def sandbox_pull_outputs(
        self,
        *,
        project_id: str | None = None,
        sandbox_uid: str | None = None,
        experiment_id: str | None = None,
        paths: Sequence[str] | None = None,
        public_key: str | None = None,
    ) -> SandboxPullOutputsReply:
        """Get an rsync command that copies files from /workspace to your side. It copies nothing itself."""
        return cast(SandboxPullOutputsReply, self.call("sandbox.pull_outputs", {
            "project_id": project_id,
            "sandbox_uid": sandbox_uid,
            "experiment_id": experiment_id,
            "paths": paths,
            "public_key": public_key,
        }))

    def sandbox_release(
        self,
        *,
        project_id: str | None = None,
        sandbox_uid: str | None = None,
        experiment_id: str | None = None,
        confirm_retained: bool | None = None,
        rescue: bool | None = None,
    ) -> SandboxReleaseReply:
        """Give a machine back, destroying its files. The first call only shows a checklist; confirm with a second."""
        return cast(SandboxReleaseReply, self.call("sandbox.release", {
            "project_id": project_id,
            "sandbox_uid": sandbox_uid,
            "experiment_id": experiment_id,
            "confirm_retained": confirm_retained,
            "rescue": rescue,
        }))

    def artifact_upload(
        self,
        *,
        project_id: str | None = None,
        path: str,
        title: str | None = None,
        experiment_id: str | None = None,
    ) -> ArtifactUploadReply:
        """Get a curl command that stores one file from your own side, up to 100 MiB."""
        return cast(ArtifactUploadReply, self.call("artifact.upload", {
            "project_id": project_id,
            "path": path,
            "title": title,
            "experiment_id": experiment_id,
        }))

    def artifact_get(
        self,
        *,
        project_id: str | None = None,
        artifact_id: str,
        path: str | None = None,
        tail: int | None = None,
        offset: int | None = None,
        limit: int | None = None,
        page: str | None = None,
    ) -> ArtifactGetReply:
        """An artifact's status, first files and download_url (a tar.gz). With path, see that as in sandbox.read."""
        return cast(ArtifactGetReply, self.call("artifact.get", {
            "project_id": project_id,
            "artifact_id": artifact_id,
            "path": path,
            "tail": tail,
            "offset": offset,
            "limit": limit,
            "page": page,
        }))

    def artifact_list(
        self,
        *,
        project_id: str | None = None,
        sandbox_uid: str | None = None,
        experiment_id: str | None = None,
        task_id: str | None = None,
        limit: int | None = None,
        page: str | None = None,
    ) -> ArtifactListReply:
        """Artifacts, newest first."""
        return cast(ArtifactListReply, self.call("artifact.list", {
            "project_id": project_id,
            "sandbox_uid": sandbox_uid,
            "experiment_id": experiment_id,
            "task_id": task_id,
            "limit": limit,
            "page": page,
        }))

    def storage_submit(
        self,
        *,
        project_id: str | None = None,
        path: str,
        kind: Literal["dataset", "model", "other"],
        name: str | None = None,
        sha256: str | None = None,
        size_bytes: int | None = None,
        folder: bool | None = None,
        sandbox_uid: str | None = None,
    ) -> StorageSubmitReply:
        """Keep a file or folder as a versioned object: from a machine (sandbox_uid), or from your side (sha256 and size_bytes, or folder)."""
        return cast(StorageSubmitReply, self.call("storage.submit", {
            "project_id": project_id,
            "path": path,
            "kind": kind,
            "name": name,
            "sha256": sha256,
            "size_bytes": size_bytes,
            "folder": folder,
            "sandbox_uid": sandbox_uid,
        }))

    def storage_find(
        self,
        *,
        project_id: str | None = None,
        object_id: str | None = None,
        name: str | None = None,
        version: int | None = None,
        limit: int | None = None,
        page: str | None = None,
    ) -> StorageFindReply:
        """One object with its download_url (by name, the newest available), or with no arguments a list."""
        return cast(StorageFindReply, self.call("storage.find", {
            "project_id": project_id,
            "object_id": object_id,
            "name": name,
            "version": version,
            "limit": limit,
            "page": page,
        }))

    def storage_fetch(
        self,
        *,
        project_id: str | None = None,
        object_id: str | None = None,
        name: str | None = None,
        version: int | None = None,
        artifact_id: str | None = None,
        path: str,
        sandbox_uid: str | None = None,
    ) -> StorageFetchReply:
        """Copy an object or artifact to path: on a machine (sandbox_uid), or on your side by the command that it gives."""
        return cast(StorageFetchReply, self.call("storage.fetch", {
            "project_id": project_id,
            "object_id": object_id,
            "name": name,
            "version": version,
            "artifact_id": artifact_id,
            "path": path,
            "sandbox_uid": sandbox_uid,
        }))

    def storage_object(
        self,
        *,
        project_id: str | None = None,
        object_id: str | None = None,
        artifact_id: str | None = None,
        action: Literal["pin", "unpin", "renew", "delete"],
    ) -> StorageObjectReply:
        """Pin an object or artifact to keep it for good, unpin or renew it for 60 days, or delete it."""
        return cast(StorageObjectReply, self.call("storage.object", {
            "project_id": project_id,
            "object_id": object_id,
            "artifact_id": artifact_id,
            "action": action,
        }))

    def experiment_get(
        self,
        *,
        project_id: str | None = None,
        experiment_id: str,
    ) -> ExperimentGetReply:
        """An experiment's status, machines, cost and events."""
        return cast(ExperimentGetReply, self.call("experiment.get", {
            "project_id": project_id,
            "experiment_id": experiment_id,
        }))

    def experiment_list(
        self,
        *,
        project_id: str | None = None,
        status: Literal["planned", "running", "interrupted", "complete"] | None = None,
        limit: int | None = None,
        page: str | None = None,
    ) -> ExperimentListReply:
        """Experiments, most recently used first, with cost and live machines."""
        return cast(ExperimentListReply, self.call("experiment.list", {
            "project_id": project_id,
            "status": status,
            "limit": limit,
            "page": page,
        }))

    def experiment_transition(
        self,
        *,
        project_id: str | None = None,
        experiment_id: str,
        transition: Literal["approve", "complete", "retry_running"],
        evidence: str | Mapping[str, Any] | None = None,
    ) -> ExperimentTransitionReply:
        """Complete an experiment, or put a rerun on record with retry_running and evidence. It starts and ends no machine."""
        return cast(ExperimentTransitionReply, self.call("experiment.transition", {
            "project_id": project_id,
            "experiment_id": experiment_id,
            "transition": transition,
            "evidence": evidence,
        }))

    def spend_report(
        self,
        *,
        project_id: str | None = None,
        days: int | None = None,
    ) -> SpendReportReply:
        """What the project has spent and committed, by UTC day, provider and experiment, and what each limit has left."""
        return cast(SpendReportReply, self.call("spend.report", {
            "project_id": project_id,
            "days": days,
        }))

    def secret_list(
        self,
        *,
        project_id: str | None = None,
    ) -> SecretListReply:
        """The names that sandbox.run takes in secrets."""
        return cast(SecretListReply, self.call("secret.list", {
            "project_id": project_id,
        }))

    def project_create(
        self,
        *,
        project_id: str | None = None,
        name: str,
    ) -> ProjectCreateReply:
        """Make a project and its first agent key."""
        return cast(ProjectCreateReply, self.call("project.create", {
            "project_id": project_id,
            "name": name,
        }))

    def project_list(
        self,
        *,
        project_id: str | None = None,
        limit: int | None = None,
        page: str | None = None,
    ) -> ProjectListReply:
        """The projects and their limits, newest first."""
        return cast(ProjectListReply, self.call("project.list", {
            "project_id": project_id,
            "limit": limit,
            "page": page,
        }))

    def project_update(
        self,
        *,
        project_id: str | None = None,
        name: str | None = None,
        require_approval: bool | None = None,
        paused: bool | None = None,
        max_lifetime_seconds: int | None = None,
        max_sandboxes: int | None = None,
        daily_limit_usd: float | None = None,
        monthly_limit_usd: float | None = None,
        experiment_limit_usd: float | None = None,
        max_price_usd_per_hour: float | None = None,
        max_save_seconds: int | None = None,
        backstop_seconds: int | None = None,
        rescue_mib: int | None = None,
        webhook_url: str | None = None,
        webhook_secret: str | None = None,
        clear: Sequence[Literal["max_lifetime_seconds", "max_sandboxes", "daily_limit_usd", "monthly_limit_usd", "experiment_limit_usd", "max_price_usd_per_hour", "webhook_url", "webhook_secret"]] | None = None,
    ) -> ProjectUpdateReply:
        """Change a project's rules and limits. Lowering a limit ends no lease."""
        return cast(ProjectUpdateReply, self.call("project.update", {
            "project_id": project_id,
            "name": name,
            "require_approval": require_approval,
            "paused": paused,
            "max_lifetime_seconds": max_lifetime_seconds,
            "max_sandboxes": max_sandboxes,
            "daily_limit_usd": daily_limit_usd,
            "monthly_limit_usd": monthly_limit_usd,
            "experiment_limit_usd": experiment_limit_usd,
            "max_price_usd_per_hour": max_price_usd_per_hour,
            "max_save_seconds": max_save_seconds,
            "backstop_seconds": backstop_seconds,
            "rescue_mib": rescue_mib,
            "webhook_url": webhook_url,
            "webhook_secret": webhook_secret,
            "clear": clear,
        }))

    def key_create(
        self,
        *,
        project_id: str | None = None,
        name: str | None = None,
    ) -> KeyCreateReply:
        """Make an agent key for a project."""
        return cast(KeyCreateReply, self.call("key.create", {
            "project_id": project_id,
            "name": name,
        }))

    def key_list(
        self,
        *,
        project_id: str | None = None,
        limit: int | None = None,
        page: str | None = None,
    ) -> KeyListReply:
        """A project's keys, without their secrets."""
        return cast(KeyListReply, self.call("key.list", {
            "project_id": project_id,
            "limit": limit,
            "page": page,
        }))

    def key_revoke(
        self,
        *,
        project_id: str | None = None,
        key_id: str,
    ) -> KeyRevokeReply:
        """End a key at once. Certificates that it was given last for up to an hour."""
        return cast(KeyRevokeReply, self.call("key.revoke", {
            "project_id": project_id,
            "key_id": key_id,
        }))

    def provider_configure(
        self,
        *,
        project_id: str | None = None,
        provider: str,
        credentials: Mapping[str, Any] | None = None,
        settings: Mapping[str, Any] | None = None,
        enabled: bool | None = None,
        daily_limit_usd: float | None = None,
        clear: Sequence[str] | None = None,
    ) -> ProviderConfigureReply:
        """Set a cloud's credentials, settings and daily limit, and enable it. Enabling verifies first; a failure changes nothing."""
        return cast(ProviderConfigureReply, self.call("provider.configure", {
            "project_id": project_id,
            "provider": provider,
            "credentials": credentials,
            "settings": settings,
            "enabled": enabled,
            "daily_limit_usd": daily_limit_usd,
            "clear": clear,
        }))

    def provider_verify(
        self,
        *,
        project_id: str | None = None,
        provider: str,
    ) -> ProviderVerifyReply:
        """Ask a cloud whether the project's credentials work."""
        return cast(ProviderVerifyReply, self.call("provider.verify", {
            "project_id": project_id,
            "provider": provider,
        }))

    def provider_list(
        self,
        *,
        project_id: str | None = None,
        provider: str | None = None,
    ) -> ProviderListReply:
        """Every provider, with its state in this project and the fields that it needs."""
        return cast(ProviderListReply, self.call("provider.list", {
            "project_id": project_id,
            "provider": provider,
        }))

    def sandbox_terminate(
        self,
        *,
        project_id: str | None = None,
        sandbox_uid: str | None = None,
        all: bool | None = None,
        write_off: bool | None = None,
    ) -> SandboxTerminateReply:
        """End one machine, or all of a project's, at once and with no checklist."""
        return cast(SandboxTerminateReply, self.call("sandbox.terminate", {
            "project_id": project_id,
            "sandbox_uid": sandbox_uid,
            "all": all,
            "write_off": write_off,
        }))

    def secret_set(
        self,
        *,
        project_id: str | None = None,
        name: str,
        value: str,
    ) -> SecretSetReply:
        """Store a secret that jobs can ask for by name. It is never returned."""
        return cast(SecretSetReply, self.call("secret.set", {
            "project_id": project_id,
            "name": name,
            "value": value,
        }))

    def secret_delete(
        self,
        *,
        project_id: str | None = None,
        name: str,
    ) -> SecretDeleteReply:
        """Remove a secret. Jobs that already have it keep it."""
        return cast(SecretDeleteReply, self.call("secret.delete", {
            "project_id": project_id,
            "name": name,
        }))

    def audit_list(
        self,
        *,
        project_id: str | None = None,
        limit: int | None = None,
        page: str | None = None,
    ) -> AuditListReply:
        """Who did what: each call that changes something, newest first, without its arguments."""
        return cast(AuditListReply, self.call("audit.list", {
            "project_id": project_id,
            "limit": limit,
            "page": page,
        }))
