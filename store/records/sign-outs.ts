import type { Db } from '../db/tables';

/** A console session lives in a signed cookie, so the store needs to know only which were ended early. */
export class SignOuts {
  constructor(private readonly db: Db) {}

  async add(session_id: string, expires_at: number): Promise<void> {
    await this.db.deleteFrom('sign_outs').where('expires_at', '<', Date.now()).execute();
    await this.db
      .insertInto('sign_outs')
      .values({ session_id, expires_at })
      .onConflict((conflict) => conflict.doNothing())
      .execute();
  }

  async has(sessionId: string): Promise<boolean> {
    const query = this.db.selectFrom('sign_outs').select('session_id').where('session_id', '=', sessionId);
    return (await query.executeTakeFirst()) !== undefined;
  }
}
