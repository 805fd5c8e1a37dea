import { outcomeFromReceipt } from '../../contract/job';
import type { Receipt } from '../../machine/runner/receipt';
import type { EndUsage } from '../../operations/jobs/usage';
import type { Ending } from '../../store/records/jobs';

const OUTPUT_DROPPED_DETAIL = "Some output was lost while the machine's disk was full.";
const RECEIPT_REMOVED_DETAIL = 'Its receipt was removed from the machine, so its outcome is not known.';

export function endingFromReceipt(receipt: Receipt): Ending {
  // A receipt has no end when the job's folder has vanished from the machine, so nothing will ever record one.
  const end = receipt.end ?? { cause: 'lost', code: null, leftovers: false, at: Date.now() };
  return {
    ...outcomeFromReceipt(end.cause, end.code),
    end_usage: describeEndUsage(receipt),
    killed_leftovers: end.leftovers ? 1 : 0,
    started_at: receipt.startedAt,
    finished_at: end.at,
    detail: describeLoss(receipt),
  };
}

function describeEndUsage({ end }: Receipt): string | undefined {
  if (end?.evidence.cpuSeconds === undefined) return undefined;
  const usage: EndUsage = { cpu_seconds: end.evidence.cpuSeconds, peak_memory: end.evidence.killedMemory };
  return JSON.stringify(usage);
}

function describeLoss({ phase, dropped }: Receipt): string | null {
  if (phase === 'absent') return RECEIPT_REMOVED_DETAIL;
  return dropped ? OUTPUT_DROPPED_DETAIL : null;
}
