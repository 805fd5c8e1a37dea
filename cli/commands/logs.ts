import { isOpen } from '../../contract/job';
import { type LogOptions, printLogs } from '../client/follow';
import { findJob } from '../client/names';
import { PatientClient } from '../client/patient-client';
import type { TrialFlag } from '../flags';
import { describeJobEnd, describeJobGoingOn } from '../output/outcomes';
import { note, setInterruptMessage } from '../output/terminal';
import { printTaskLogs } from '../tasks/logs';
import { findTaskIfMeant } from '../tasks/names';

export async function logs(name: string | undefined, flags: LogOptions & TrialFlag): Promise<void> {
  const client = new PatientClient();
  const task = await findTaskIfMeant(client, name, flags);
  if (task) return printTaskLogs(client, task, flags);
  const job = await findJob(client, name, 'latest');
  if (isOpen(job)) setInterruptMessage(describeJobGoingOn(job));
  const latest = await printLogs(client, job, flags);
  if (flags.follow) note(describeJobEnd(latest));
}
