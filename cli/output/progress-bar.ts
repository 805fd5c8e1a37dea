import { formatBytes } from './format';
import { showProgress } from './terminal';

const CELLS = 20;

/** Shows how far a step has got, as a bar if its total is known. */
export function showBytes(step: string, done: number, total: number | null): void {
  const figures = total ? `${drawBar(done / total)} ${formatBytes(done)} of ${formatBytes(total)}` : formatBytes(done);
  showProgress(step, figures);
}

function drawBar(share: number): string {
  const filled = Math.floor(Math.min(1, share) * CELLS);
  return '█'.repeat(filled) + '░'.repeat(CELLS - filled);
}
