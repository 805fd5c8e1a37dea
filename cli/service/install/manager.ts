/** What the system is to keep running. */
export interface Launch {
  /** A program and its arguments. */
  command: string[];
  /** Only what must be set before Node.js starts. Other programs can read these, so none is a secret. */
  environment: Record<string, string>;
  /** Where output goes on a system that has no journal. */
  logFile: string;
}

/** The part of a system that starts a user's programs, and starts them again. */
export interface ServiceManager {
  /** The file that describes the service. It exists while the service is installed. */
  file: string;
  /** Throws, with what to do instead, if this user cannot have a service here. */
  requireAvailable(): Promise<void>;
  /** Writes the file and starts the service, in place of one that runs. */
  install(launch: Launch): Promise<void>;
  /** Returns once the service has stopped, and its file is gone. */
  uninstall(): Promise<void>;
  isRunning(): Promise<boolean>;
  /** When it starts by itself, and what to do if that is not at boot. */
  describeStart(): Promise<string>;
  /** The command that shows its output. */
  describeLogs(logFile: string): string;
}
