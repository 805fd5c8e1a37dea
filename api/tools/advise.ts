import { isOpen } from '../../contract/job';
import type { Target } from '../../operations/leases/target';
import type { JobRow } from '../../store/records/jobs';
import type { ToolContext } from '../dispatch/tool';
import type { Advice } from '../views/advice';
import { withExpiryWarnings, withOtherMachines } from '../views/machine-advice';

/** What a reply is about. */
interface Subject {
  machines?: string[];
  /** Only those that are still running can be hurt by an expiry. */
  jobs?: JobRow[];
  /** How a call that reads named its machine. */
  target?: Target;
}

/**
 * The last step of each tool that answers about a machine or a job. It adds the warning of a near expiry, and the other
 * machines that the call's experiment could have meant. The tool's output needs the fields of `machineAdvice`.
 */
export async function advise<Reply extends object>(
  operations: ToolContext['operations'],
  reply: Reply & Advice,
  { machines = [], jobs = [], target = {} }: Subject,
) {
  const machinesOfRunningJobs = jobs.filter(isOpen).map((job) => job.sandbox_uid);
  const warnings = await operations.findExpiryWarnings([...machines, ...machinesOfRunningJobs]);
  const otherUids = await operations.listOtherMachines(target, machines[0]);
  return withOtherMachines(withExpiryWarnings<Reply>(reply, warnings), otherUids);
}
