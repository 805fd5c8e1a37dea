import { showProgress } from './terminal';

/** Gives a listener for the output of `rsync --progress`, which shows the file under way, its share done and its speed. */
export function showRsyncProgress(step: string): (printed: string) => void {
  let file = '';
  showProgress(step);
  return (printed) => {
    let figures = '';
    for (const line of printed.split(/[\r\n]+/).filter(Boolean)) {
      const [, share, speed] = /^\s+\S+\s+(\d+%)\s+(\S+)/.exec(line) ?? [];
      if (share) figures = `${share} ${speed}`;
      else file = line;
    }
    showProgress(step, `${figures}  ${file}`);
  };
}
