"""One lease through the installed client. test/api/python.suite.ts runs it, and loses some of its replies."""

import sys
from pathlib import Path
from unittest import TestCase

from merv_sandboxes import Client, NoReply, Refusal

check = TestCase()
client = Client()

offer = client.sandbox_options(provider="local")["options"][0]
order = client.sandbox_request(instance_type=offer["instance_type"], public_key=Path(sys.argv[1]).read_text())
uid = order["sandbox_uid"]
assert uid is not None
check.assertEqual(client.wait(sandbox_uid=uid)["workdir"], "/workspace")

job = client.sandbox_run(
    sandbox_uid=uid,
    command='echo "$WORD" >>starts; until [ -e go ]; do sleep 0.1; done; cat starts; exit 3',
    env={"WORD": "实验"},
)
with check.assertRaisesRegex(TimeoutError, "is still"):
    client.wait(job_id=job["job_id"], timeout=1)
client.sandbox_run(sandbox_uid=uid, command="touch go")
ended = client.wait(job_id=job["job_id"])
check.assertEqual((ended["state"], ended["exit_code"]), ("failed", 3))
check.assertEqual(client.sandbox_job(job_id=job["job_id"], stream="stdout")["output"]["text"], "实验\n")

with check.assertRaises(Refusal) as refused:
    client.call("sandbox_extend", {"sandbox_uid": uid, "secnds": 60})
check.assertEqual(refused.exception.code, "invalid_input")

# The reply with the checklist is lost. A repeat would destroy the machine with that checklist unseen.
with check.assertRaisesRegex(NoReply, "may have taken effect"):
    client.sandbox_release(sandbox_uid=uid, confirm_retained=True)
check.assertEqual(client.sandbox_get(sandbox_uid=uid)["status"], "running")

client.call(**client.sandbox_release(sandbox_uid=uid)["next"])
check.assertEqual(client.wait(sandbox_uid=uid, until="terminated")["end_reason"], "released")
with check.assertRaisesRegex(Refusal, r"not_running: .* has ended \(released\)"):
    client.wait(sandbox_uid=uid)

task = client.task_submit(
    provider="local", matrix={"N": [2, 1]}, command="""echo "{\\"n\\": $N}" >$MERV_OUTPUT_DIR/metrics.json"""
)
check.assertEqual([trial["metrics"] for trial in client.wait(task_id=task["task_id"])["trials"]], [{"n": 2}, {"n": 1}])

with check.assertRaisesRegex(ValueError, "There is no key"):
    Client("http://127.0.0.1:1")
print("The story is told.")
