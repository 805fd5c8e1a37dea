import { spawn } from 'node:child_process';
import { join } from 'node:path';

// The parts run under a janitor, which no signal to this process or its group reaches. The pipe to the janitor closes
// however this process ends, even by SIGKILL, and that is its cue.
const args = [...process.execArgv, join(__dirname, 'janitor.ts'), ...process.argv.slice(2)];
const janitor = spawn(process.execPath, args, { detached: true, stdio: ['pipe', 'inherit', 'inherit'] });
for (const signal of ['SIGINT', 'SIGTERM', 'SIGHUP']) process.on(signal, () => janitor.stdin.end());
janitor.on('exit', (code) => process.exit(code ?? 1));
