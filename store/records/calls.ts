import { createHash, randomUUID } from 'node:crypto';
import { Refusal } from '../../contract/errors';
import type { Db, Tables } from '../db/tables';
import type { Sealer } from '../seal';

/** A call that may be repeated. Its inputs are kept only as a keyed digest, since they can hold secrets. */
export type Call = Pick<Tables['calls'], 'project_id' | 'tool' | 'key' | 'fingerprint'> & {
  /** Of the inputs as they were typed, where that differs. Release 316fabf stored this one. */
  literalFingerprint?: string;
};

/** The job, extension or lease that a call made, and its machine. */
export type EarlierResult = Pick<Tables['calls'], 'id' | 'sandbox_uid'>;

/** The caller's key is stored as its hash, because PostgreSQL cannot index long text. */
const rowKey = ({ project_id, tool, key }: Call): Pick<Call, 'project_id' | 'tool' | 'key'> => ({
  project_id,
  tool,
  key: createHash('sha256').update(key).digest('base64url'),
});

/** What the first use of the key made, if there was one. */
export async function findCall(db: Db, call: Call): Promise<EarlierResult | undefined> {
  const row = await db
    .selectFrom('calls')
    .selectAll()
    .where((where) => where.and(rowKey(call)))
    .executeTakeFirst();
  if (row && row.fingerprint !== call.fingerprint && row.fingerprint !== call.literalFingerprint) {
    throw new Refusal(
      'idempotency_conflict',
      `This idempotency_key was used for a ${call.tool} with other inputs. Repeat that call exactly, or use a new key.`,
    );
  }
  return row && { id: row.id, sandbox_uid: row.sandbox_uid };
}

/** Gives `made` if this is the key's first use, and otherwise what the first use made. */
export async function claimCall(db: Db, call: Call, made: EarlierResult): Promise<EarlierResult> {
  const { numInsertedOrUpdatedRows } = await db
    .insertInto('calls')
    .values({ ...rowKey(call), fingerprint: call.fingerprint, ...made })
    .onConflict((conflict) => conflict.doNothing())
    .executeTakeFirstOrThrow();
  if (numInsertedOrUpdatedRows) return made;
  const earlier = await findCall(db, call);
  // If the first use has been refused since the insert, the key is free again.
  return earlier ?? claimCall(db, call, made);
}

/** Idempotency keys: a call that is repeated with its key gets what the first one made. */
export class Calls {
  constructor(
    private readonly db: Db,
    private readonly sealer: Sealer,
  ) {}

  /**
   * A call with no key gets a random one, so that nothing counts as a repeat of it. `meaning` is the inputs in the one
   * spelling that all calls which mean the same have: a field that has its default value is left out.
   */
  describe(project_id: string, tool: string, key: string | undefined, inputs: unknown, meaning = inputs): Call {
    const fingerprint = this.sealer.sign('call', meaning);
    const literal = this.sealer.sign('call', inputs);
    const literalFingerprint = literal === fingerprint ? undefined : literal;
    return { project_id, tool, key: key ?? randomUUID(), fingerprint, literalFingerprint };
  }

  find(call: Call): Promise<EarlierResult | undefined> {
    return findCall(this.db, call);
  }

  claim(call: Call, made: EarlierResult): Promise<EarlierResult> {
    return claimCall(this.db, call, made);
  }

  /** Frees the key of a call that was refused, so that it can be used again. */
  async release(call: Call, { id }: EarlierResult): Promise<void> {
    await this.db
      .deleteFrom('calls')
      .where((where) => where.and({ ...rowKey(call), id }))
      .execute();
  }
}
