/** How a provider finds one machine again. It is stored, so it never holds a secret. */
export interface MachineRef {
  /** `merv-<deployment>-<lease>`: 30 lower-case letters, digits and dashes. Never used twice. */
  name: string;
  region: string | null;
  /** The service's OpenSSH key for this machine alone. Its comment is `name`. */
  publicKey: string;
  /** The cloud's own id. Null while a create's outcome is unknown: look by `name` or `publicKey` then. */
  id: string | null;
}

export interface Endpoint {
  host: string;
  port: number;
  user: string;
}

/** How the service reaches a machine. */
export interface MachineAccess extends Endpoint {
  /** The only host key that is accepted from this machine, as `<type> <base64>`. */
  hostKey: string;
  /** Where the runner and its receipts are. Absent until the runner is installed. */
  home?: string;
}

/** One cloud account, with its credentials unsealed. Its id is the same wherever the same credentials and settings are used. */
export interface Account {
  id: string;
  provider: string;
  credentials: unknown;
  settings: unknown;
}

/** Where a spot machine reads its cloud's notice. `machine/scripts/notice` asks it every few seconds. */
export interface NoticeSource {
  url: string;
  /** As `Name: value`. With `token`, the token is added to its end. */
  header: string;
  /** Set where a PUT must first fetch a token. */
  token?: { url: string; header: string };
  /** An extended regular expression, which the answer matches once notice has been given. */
  pattern: string;
  /** How long the machine then has. */
  seconds: number;
}
