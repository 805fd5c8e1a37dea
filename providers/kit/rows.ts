import { z } from 'zod';
import { ProviderError } from '../provider';

/** The rows of a list, not yet checked. See `RowParser`. */
export const Rows = z.array(z.unknown());

const LONGEST_QUOTE = 200;
/** Rows can hold figures that change with every read, so the log would otherwise grow for as long as one stays odd. */
const MOST_WARNINGS = 100;

/**
 * Reads what a cloud sells row by row, so that one odd row does not take the whole cloud off the market.
 * Never use it for machines or their parts: a row that was skipped there would pass for a deleted one.
 */
export class RowParser {
  private readonly warnedOf = new Set<string>();

  constructor(private readonly warn?: (message: string) => void) {}

  /** Gives the rows that fit. If there are rows and none fits, the API has changed, which is an outage. */
  parse<T>(rows: unknown[], schema: z.ZodType<T>): T[] {
    const fitting: T[] = [];
    let lastProblem: string | undefined;
    for (const row of rows) {
      const parsed = schema.safeParse(row);
      if (parsed.success) {
        fitting.push(parsed.data);
      } else {
        lastProblem = z.prettifyError(parsed.error);
        this.warnOnce(
          `Skipped a row that cannot be read: ${JSON.stringify(row).slice(0, LONGEST_QUOTE)}\n${lastProblem}`,
        );
      }
    }
    if (fitting.length === 0 && lastProblem !== undefined) {
      throw new ProviderError('unavailable', `The cloud's reply has an unknown shape: ${lastProblem}`);
    }
    return fitting;
  }

  private warnOnce(message: string): void {
    if (this.warnedOf.has(message) || this.warnedOf.size >= MOST_WARNINGS) return;
    this.warnedOf.add(message);
    this.warn?.(message);
  }
}
