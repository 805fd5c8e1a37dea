import type { SecretTrace } from '../../contract/variables';
import type { Db, Tables } from '../db/tables';
import type { Sealer } from '../seal';
import type { JobSpec } from './jobs';

/** What a job is given that its row holds only in sealed form. */
export interface PrivateValues {
  env?: Record<string, string>;
  secrets?: Record<string, string>;
  traces?: SecretTrace[];
}

interface SealedValues {
  env: string | null;
  secrets: string | null;
  traces?: string;
}

/** Keeps a job's sealed secrets from opening as its sealed `env`, whose owner is the bare id. */
const secretsOwner = (jobId: string): string => `secrets of ${jobId}`;
const tracesOwner = (jobId: string): string => `traces of ${jobId}`;

/** Seals and opens the parts of jobs' rows that may hold a secret. */
export class JobSecrets {
  constructor(
    private readonly db: Db,
    private readonly sealer: Sealer,
  ) {}

  seal(jobId: string, { env, secrets, traces }: PrivateValues): SealedValues {
    return {
      env: env ? this.sealer.seal(env, jobId) : null,
      secrets: secrets ? this.sealer.seal(secrets, secretsOwner(jobId)) : null,
      traces: traces && this.sealer.seal(traces, tracesOwner(jobId)),
    };
  }

  unsealEnv(job: Tables['jobs']): Record<string, string> {
    return job.sealed_env === null ? {} : this.sealer.open(job.sealed_env, job.id);
  }

  unsealSecrets(job: Tables['jobs']): Record<string, string> {
    return job.sealed_secrets === null ? {} : this.sealer.open(job.sealed_secrets, secretsOwner(job.id));
  }

  /** The names of all the secrets that jobs on this machine have ever asked for. */
  async listNames(sandbox_uid: string): Promise<Set<string>> {
    const rows = await this.selectJobsWith('secrets', sandbox_uid).select('spec').distinct().execute();
    return new Set(rows.flatMap((row) => (JSON.parse(row.spec) as JobSpec).secrets ?? []));
  }

  /** The traces of all the secret values that jobs on this machine were ever given, each once. */
  async listTraces(sandbox_uid: string): Promise<SecretTrace[]> {
    const rows = await this.selectJobsWith('traces', sandbox_uid).select(['id', 'spec']).execute();
    const all = rows.flatMap((row) => {
      const { traces }: JobSpec = JSON.parse(row.spec);
      return traces ? this.sealer.open<SecretTrace[]>(traces, tracesOwner(row.id)) : [];
    });
    return [...new Map(all.map((trace) => [trace.sha256, trace])).values()];
  }

  private selectJobsWith(field: keyof JobSpec, sandbox_uid: string) {
    return this.db.selectFrom('jobs').where('sandbox_uid', '=', sandbox_uid).where('spec', 'like', `%"${field}":%`);
  }
}

export async function forgetSecrets(tx: Db, { id }: Pick<Tables['jobs'], 'id'>): Promise<void> {
  await tx.updateTable('jobs').set({ sealed_secrets: null }).where('id', '=', id).execute();
}
