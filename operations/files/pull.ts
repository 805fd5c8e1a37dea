import { invalid, Refusal } from '../../contract/errors';
import { DATASET_FOLDER, type SshAccess } from '../../contract/lease';
import { workspacePath } from '../../machine/files/paths';
import { expandPatterns, type Selection, selectPaths } from '../../machine/files/selection';
import { pullCommand } from '../../machine/ssh/command-lines';
import { canWriteThroughLinks } from '../../machine/ssh/pull-destination';
import type { ProjectContext } from '../context';
import { requireRunning } from '../leases/current-state';
import { type CertificateSubject, issueCertificate, normalizeSubject } from '../leases/ssh-access';
import { resolveTarget, type Target } from '../leases/target';

export const DEFAULT_PULL_PATHS = ['results', 'figures', 'report.md', 'graph.json', 'metrics.json', 'results.json'];

const MOST_CHARACTERS_QUOTED = 500;

export interface PullRequest extends Target, CertificateSubject {
  paths?: string[];
}

export interface PreparedPull extends Pick<Selection, 'paths' | 'missing' | 'skipped' | 'links'> {
  sandbox_uid: string;
  ssh: SshAccess;
  command: string;
  writesThroughLinks: boolean;
}

/** Finds which of the paths exist on the machine, and gives the rsync command and the certificate that fetch them. */
export async function preparePull(context: ProjectContext, request: PullRequest): Promise<PreparedPull> {
  const subject = normalizeSubject(request);
  const lease = await requireRunning(context, await resolveTarget(context, request));
  const { workdir, machine } = lease;
  const ssh = await issueCertificate(context, lease, subject);
  if (!ssh) throw invalid('public_key', 'rsync needs it, and the machine was rented without one.');
  const named = [...new Set(request.paths?.map((path) => workspacePath(workdir, path, 'paths')))];
  const usesDefaults = named.length === 0;
  const wanted = usesDefaults ? DEFAULT_PULL_PATHS : await expandPatterns(machine, workdir, named);
  const selection = await selectPaths(machine, workdir, wanted, `${workdir}/${DATASET_FOLDER}`);
  const { paths, missing, skipped, links } = selection;
  if (paths.length === 0 && skipped.length === 0) {
    const quoted = JSON.stringify(missing).slice(0, MOST_CHARACTERS_QUOTED);
    throw new Refusal('not_found', `None of these exists in ${workdir}: ${quoted}. Name others in paths.`, { missing });
  }
  return {
    sandbox_uid: lease.id,
    ssh,
    paths,
    missing: usesDefaults ? [] : missing,
    skipped,
    links,
    command: pullCommand(lease.access, selection),
    writesThroughLinks: canWriteThroughLinks(links),
  };
}
