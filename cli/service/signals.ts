/** Resolves at the first signal to stop. Later ones are ignored, because under npm one Ctrl-C arrives twice. */
export function stopRequested(): Promise<void> {
  return new Promise((resolve) => {
    for (const signal of ['SIGINT', 'SIGTERM', 'SIGHUP']) process.on(signal, () => resolve());
  });
}
