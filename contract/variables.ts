/** What the name of a job's environment variable says about it. */

/** bash keeps these for itself. It refuses a value for one, drops it, or puts its own in its place. */
const KEPT_BY_BASH = new Set([
  '_',
  'BASH_ALIASES',
  'BASH_ARGC',
  'BASH_ARGV',
  'BASH_CMDS',
  'BASH_COMMAND',
  'BASH_LINENO',
  'BASH_MONOSECONDS',
  'BASH_SOURCE',
  'BASH_SUBSHELL',
  'BASH_VERSINFO',
  'BASHOPTS',
  'BASHPID',
  'DIRSTACK',
  'EPOCHREALTIME',
  'EPOCHSECONDS',
  'EUID',
  'FUNCNAME',
  'GROUPS',
  'HISTCMD',
  'LINENO',
  'OPTIND',
  'PIPESTATUS',
  'PPID',
  'RANDOM',
  'SECONDS',
  'SHELLOPTS',
  'SRANDOM',
  'UID',
]);

/** The script that starts a job gives this prefix to its own variables. */
const RUNNER_PREFIX = '__merv_';

export const canReachJob = (name: string): boolean => !KEPT_BY_BASH.has(name) && !name.startsWith(RUNNER_PREFIX);

const SECRET_WORDS = ['TOKEN', 'KEY', 'SECRET', 'PASSWORD'];
/** To mask a shorter value, such as `true` or `loss`, would spoil ordinary lines of a log. */
const SHORTEST_MASKED_VALUE = 16;

/** True for `HF_TOKEN` and `apiKey`, but not for `TOKENIZER`. */
export function looksSecret(name: string, value: string): boolean {
  const words = name.split(/[^A-Za-z]+|(?<=[a-z])(?=[A-Z])/);
  const hasSecretWord = words.some((word) => SECRET_WORDS.includes(word.toUpperCase()));
  return hasSecretWord && [...value].length >= SHORTEST_MASKED_VALUE;
}

/** What is kept of a secret value to know it again: its length in bytes, a rolling checksum and its hash. */
export interface SecretTrace {
  length: number;
  sum: number;
  sha256: string;
}
