import { Command } from 'commander';
import { VERSION } from '../api/version';
import {
  addFilterFlags,
  addImageFlags,
  addLeaseFlags,
  addSafeguardFlags,
  collect,
  collectAxis,
  collectTrials,
  collectVariable,
  parseDollars,
  parseDuration,
  parseDurationOrZero,
  parseWholeNumber,
} from './flags';
import { explainError } from './output/explain';
import { exitInterrupted, stopProgress, toSafeLine } from './output/terminal';

// Every command's name, arguments and help. Its code is in commands/ and loads only when it runs, so that a quick
// command does not wait for Temporal's SDK or a cloud's.

const MACHINE_HELP = 'an id, a unique part of one, or an experiment (default: the only live machine)';
const JOB_HELP = "a job's or a task's id, a unique part of one, its name, or a machine for its latest job";
const TASK_HELP = "a task's id, a unique part of one, or its name";
const TRIAL_FLAG = ['--trial <numbers>', 'only these trials of a task, such as 3 or 0,2,5-8', collectTrials] as const;
const SORT_FLAG = ['--sort <name>', 'order the table by this metric or param; -name is descending'] as const;
const SUBMIT_HELP = `
Each trial gets its params as variables, and a folder, $MERV_OUTPUT_DIR, that is saved
and is put back if the trial loses its machine. Its metrics.json fills the table:
  merv-sandboxes submit --gpu h100 --machines 4 --budget 200 --push . --matrix LR=1e-4,1e-3 \\
    -- 'python train.py --lr $LR --out $MERV_OUTPUT_DIR'`;
const STORED_HELP = "a name, name@version, or an object's or an artifact's id";
const ADMIN_HELP = 'use the admin key of connection.json, and its project unless another is named';
const RUN_HELP = `
A machine that is rented for the job has --auto-extend and --idle 10m, and retains
the --pull paths. Its release rescues what else the job wrote. For example:
  merv-sandboxes run --gpu h100 --max-price 3 --push . --pull results -- python train.py`;

export function createProgram(): Command {
  const program = new Command('merv-sandboxes')
    .description('SSH machines and durable jobs for AI research agents.')
    .version(VERSION)
    .showHelpAfterError('Add --help to see the usage.')
    // Bare names leave the summaries room on a narrow terminal.
    .configureHelp({ subcommandTerm: (command) => command.name() });

  program.commandsGroup('Run tasks:');
  addTaskCommands(program);
  program.commandsGroup('Use machines:');
  addMachineCommands(program);
  program.commandsGroup('Run jobs:');
  addJobCommands(program);
  addSecretCommands(program);
  addProviderCommands(program);
  program.commandsGroup('Keep files:');
  addStorageCommands(program);
  program.commandsGroup('Run the service:');
  addServiceCommands(program);
  program.commandsGroup('For scripts and agents:');
  addToolCommands(program);
  return program;
}

function addTaskCommands(program: Command): void {
  const submit = addJsonCommand(program, 'submit', 'run a command or a sweep to its end, on machines rented for it')
    .usage('[options] -- <command...>')
    .argument('[command...]', 'what each trial runs, in /workspace')
    .option('-f, --file <task.yaml>', "task.submit's fields, in YAML or JSON; flags override them")
    .option('--matrix <NAME=a,b,c>', 'one trial for each combination of values (repeatable)', collectAxis)
    .option('--push <path>', 'put this on each machine, without what git ignores (repeatable)', collect)
    .option('--setup <command>', 'run this once on each machine, before any trial')
    .option('--name <name>', "the task's name")
    .option('-e, --experiment <name>', 'the experiment that it belongs to')
    .option('--env <NAME=value>', 'set a variable (repeatable)', collectVariable)
    .option('--secret <NAME>', 'set a variable from a stored secret (repeatable)', collect)
    .option('--timeout <duration>', 'stop an attempt after this long', parseDuration)
    .option('--stall-timeout <duration>', 'stop one that is quiet for this long (default: 6h)', parseDurationOrZero)
    .option('--stop-grace <duration>', 'from SIGTERM to SIGKILL when it is stopped, up to 9m', parseDurationOrZero)
    .option('--save-every <duration>', 'the pause between saves (default: 5m)', parseDurationOrZero)
    .option('--retries <count>', 'how often a trial that fails is tried again (default: 0)', parseWholeNumber)
    .option('--max-recoveries <count>', 'how often one that loses its machine is (default: 20)', parseWholeNumber)
    .option(...SORT_FLAG)
    .option('-d, --detach', "submit it, print the task's id and return")
    .optionsGroup('The machines:')
    .option('--machines <count>', 'the most at once (default: 1)', parseWholeNumber)
    .option('--budget <USD>', 'the most that they may cost in all', parseDollars)
    .option('--gpus-per-trial <count>', "share a machine's GPUs among trials", parseWholeNumber)
    .option('--trials-per-machine <count>', 'run this many at once on each (default: 1)', parseWholeNumber)
    .option('--type <name>', 'an instance type, as `options` lists it')
    .option('--wait-for-capacity <duration>', 'how long to wait with no machine (default: 1h)', parseDurationOrZero)
    .addHelpText('after', SUBMIT_HELP);
  addFilterFlags(addImageFlags(submit)).action(loadOnUse(async () => (await import('./commands/submit')).submit));
  addJsonCommand(program, 'tasks', 'list tasks, newest first')
    .option('--state <state>', 'queued, running, succeeded, failed or cancelled')
    .option('-e, --experiment <name>', 'only those of this experiment')
    .option('-n, --limit <count>', 'how many to show', parseWholeNumber, 20)
    .action(loadOnUse(async () => (await import('./commands/tasks')).tasks));
  addJsonCommand(program, 'results', "show a task's trials, with their params and metrics")
    .argument('[task]', `${TASK_HELP} (default: the unfinished one, or the newest)`)
    .option(...SORT_FLAG)
    .option('--state <state>', 'only the trials in this state')
    .option('-n, --limit <count>', 'only the first so many', parseWholeNumber)
    .option('--csv', 'print the table as CSV')
    .action(loadOnUse(async () => (await import('./commands/results')).results));
  addJsonCommand(program, 'resume', 'run again the trials that did not succeed, from their last saves')
    .argument('<task>', TASK_HELP)
    .option(...TRIAL_FLAG)
    .option('--budget <USD>', 'the new total, with what it has cost so far', parseDollars)
    .option(...SORT_FLAG)
    .option('-d, --detach', "resume it, print the task's id and return")
    .action(loadOnUse(async () => (await import('./commands/resume')).resume));
}

function addMachineCommands(program: Command): void {
  addFilterFlags(addJsonCommand(program, 'options', 'list machines for rent, cheapest first'))
    .option('-n, --limit <count>', 'how many to show', parseWholeNumber, 20)
    .action(loadOnUse(async () => (await import('./commands/options')).options));
  addLeaseFlags(addJsonCommand(program, 'rent', 'rent the cheapest machine that fits, and wait until it runs'))
    .argument('[type]', 'an instance type, the same as --type')
    .option('--no-wait', 'return as soon as it is ordered')
    .action(loadOnUse(async () => (await import('./commands/rent')).rent));
  addJsonCommand(program, 'ls', 'list the machines that bill')
    .alias('list')
    .option('-a, --all', 'also those that have ended')
    .action(loadOnUse(async () => (await import('./commands/ls')).ls));
  addJsonCommand(program, 'top', 'follow what the live machines and their jobs use')
    .argument('[machine]', 'an id, a unique part of one, or an experiment (default: all live machines)')
    .option('--once', 'print it once, as into a pipe')
    .action(loadOnUse(async () => (await import('./commands/top')).top));
  addCommand(program, 'ssh', 'log in, or run a command that is not a job')
    .usage('[options] [machine] [-- command...]')
    .argument('[machine...]', MACHINE_HELP)
    .option('-L, --forward <[local:]port>', "reach a machine's port from this computer", collect)
    .option('-t, --tty', 'give the command a terminal')
    .action(loadOnUse(async () => (await import('./commands/ssh')).ssh));
  addCommand(program, 'ssh-config', 'let plain ssh, scp, rsync and editors reach machines by name')
    .option('--install', 'also add the line that it prints to ~/.ssh/config')
    .option('--prepare <name>', 'get a fresh certificate for this name (ssh runs this by itself)')
    .action(loadOnUse(async () => (await import('./commands/ssh-config')).sshConfig));
  addJsonCommand(program, 'push', 'copy files to a machine, without what git ignores')
    .argument('<paths...>', 'files and folders; . is all of this folder')
    .option('-m, --machine <machine>', MACHINE_HELP)
    .option('--to <folder>', 'where on the machine (default: /workspace)')
    .option('--all', 'also .git and what git ignores')
    .action(loadOnUse(async () => (await import('./commands/push')).push));
  addJsonCommand(program, 'pull', 'copy files from a machine, or what was saved of one, a job or a task')
    .argument(
      '[paths...]',
      "under /workspace (default: results, figures and reports); or first a job's, a task's or an artifact's id",
    )
    .option('-m, --machine <machine>', MACHINE_HELP)
    .option('--to <folder>', 'where on this computer', '.')
    .option(...TRIAL_FLAG)
    .action(loadOnUse(async () => (await import('./commands/pull')).pull));
  addJsonCommand(program, 'extend', "add time to a machine's lease")
    .argument('[machine]', MACHINE_HELP)
    .argument('[duration]', 'such as 90m or 2h (default: 30m)')
    .action(loadOnUse(async () => (await import('./commands/extend')).extend));
  addSafeguardFlags(
    addJsonCommand(program, 'update', 'change what a machine saves, and when it extends or ends itself'),
  )
    .argument('[machine]', MACHINE_HELP)
    .option('--clear <flag>', 'take back retain, idle, auto-extend or save-every (repeatable)', collect)
    .action(loadOnUse(async () => (await import('./commands/update')).update));
  addJsonCommand(program, 'release', 'give a machine back, destroying its files')
    .argument('[machine]', MACHINE_HELP)
    .option('-y, --yes', 'do not ask')
    .option('--rescue', 'first save what else is in the workspace, for 7 days')
    .option('--no-wait', 'return before the cloud confirms the deletion')
    .action(loadOnUse(async () => (await import('./commands/release')).release));
  addJsonCommand(program, 'spend', 'show what was spent, and what the limits have left')
    .option('--days <count>', 'how far back', parseWholeNumber, 30)
    .action(loadOnUse(async () => (await import('./commands/spend')).spend));
  addJsonCommand(program, 'doctor', 'check this computer, the service and the clouds').action(
    loadOnUse(async () => (await import('./commands/doctor')).doctor),
  );
}

function addJobCommands(program: Command): void {
  const run = addJsonCommand(program, 'run', 'run a durable job; with a filter, on a machine rented for it')
    .usage('[options] [machine] -- <command...>')
    .argument('[machine...]', MACHINE_HELP)
    .option('--push <path>', 'copy this to the machine first (repeatable)', collect)
    .option('--pull <path>', 'copy this back afterwards (repeatable)', collect)
    .option('--name <name>', "the job's name")
    .option('--cwd <folder>', 'where it runs (default: /workspace)')
    .option('--env <NAME=value>', 'set a variable (repeatable)', collectVariable)
    .option('--secret <NAME>', 'set a variable from a stored secret (repeatable)', collect)
    .option('--timeout <duration>', 'stop the job after this long', parseDuration)
    .option('--stall-timeout <duration>', 'stop it once it has printed and saved nothing for this long', parseDuration)
    .option('--stop-grace <duration>', 'from SIGTERM to SIGKILL when it is stopped, up to 9m', parseDurationOrZero)
    .option('--outputs <folder>', 'keep this folder as an artifact, however the job ends')
    .option('-d, --detach', "start it, print the job's id and return")
    .option('--keep', 'do not release a machine that was rented for the job')
    .addHelpText('after', RUN_HELP);
  addLeaseFlags(run).action(loadOnUse(async () => (await import('./commands/run')).run));
  addJsonCommand(program, 'jobs', 'list jobs, newest first')
    .argument('[machine]', 'an id, a unique part of one, or an experiment (default: all live machines)')
    .action(loadOnUse(async () => (await import('./commands/jobs')).jobs));
  addCommand(program, 'logs', "print the output of a job, or of a task's trials")
    .argument('[name]', JOB_HELP)
    .option(...TRIAL_FLAG)
    .option('-f, --follow', 'go on until it ends')
    .option('--tail <bytes>', 'only the end of each stream', parseWholeNumber)
    .action(loadOnUse(async () => (await import('./commands/logs')).logs));
  addJsonCommand(program, 'wait', 'wait for a job, a task, or a machine and its jobs, and exit with its code')
    .argument('[name]', 'a job, a task or a machine')
    .option(...TRIAL_FLAG)
    .option(...SORT_FLAG)
    .option('--ended', 'wait until the machine is deleted')
    .action(loadOnUse(async () => (await import('./commands/wait')).wait));
  addJsonCommand(program, 'cancel', 'stop a job or a task')
    .argument('[name]', 'a job, a task, or a machine that runs only one job')
    .option(...TRIAL_FLAG)
    .action(loadOnUse(async () => (await import('./commands/cancel')).cancel));
}

function addSecretCommands(program: Command): void {
  const secret = addCommand(program, 'secret', 'keep tokens for jobs, for use with run --secret');
  addJsonCommand(secret, 'set <name>', 'store a secret, read from a hidden prompt or standard input').action(
    loadOnUse(async () => (await import('./commands/secret')).setSecret),
  );
  addJsonCommand(secret, 'list', 'list the names').action(
    loadOnUse(async () => (await import('./commands/secret')).listSecrets),
  );
  addJsonCommand(secret, 'delete <name>', 'delete a secret').action(
    loadOnUse(async () => (await import('./commands/secret')).deleteSecret),
  );
}

function addStorageCommands(program: Command): void {
  const load = () => import('./commands/storage');
  const storage = addCommand(program, 'storage', 'keep datasets and models, as files or folders with versions');
  addJsonCommand(storage, 'put <path>', 'store a file or a folder, without .git and .env*, sending only what is new')
    .option('--name <name>', "its name in storage (default: the path's last part)")
    .option('--kind <kind>', 'dataset, model or other', 'other')
    .option('--pin', 'keep it for good, and not for 60 days')
    .option('-m, --machine <machine>', 'take the path from this machine')
    .action(loadOnUse(async () => (await load()).put));
  addJsonCommand(storage, 'get', 'copy something out of storage')
    .argument('<name>', STORED_HELP)
    .argument('[path]', 'where it goes (default: its name)')
    .option('-m, --machine <machine>', 'put it on this machine')
    .action(loadOnUse(async () => (await load()).get));
  addJsonCommand(storage, 'ls', 'list storage, or the files of one thing in it')
    .alias('list')
    .argument('[name]', STORED_HELP)
    .argument('[folder]', 'a folder within it')
    .action(loadOnUse(async () => (await load()).ls));
  addJsonCommand(storage, 'pin', 'keep something for good')
    .argument('<name>', STORED_HELP)
    .option('--off', 'let it expire again, in 60 days')
    .action(loadOnUse(async () => (await load()).pin));
  addJsonCommand(storage, 'rm', 'delete one version, or an artifact')
    .argument('<name>', STORED_HELP)
    .action(loadOnUse(async () => (await load()).rm));
  addJsonCommand(program, 'artifacts', 'list what jobs and machines have saved, newest first')
    .argument('[of]', 'a machine, an experiment or a task (default: the whole project)')
    .option('-n, --limit <count>', 'how many to show', parseWholeNumber, 50)
    .action(loadOnUse(async () => (await import('./commands/artifacts')).artifacts));
  addJsonCommand(program, 'experiments', 'list experiments with their cost, most recently used first')
    .option('--status <status>', 'planned, running, interrupted or complete')
    .option('-n, --limit <count>', 'how many to show', parseWholeNumber, 50)
    .action(loadOnUse(async () => (await import('./commands/experiments')).experiments));
  addCommand(program, 'cat', 'print a file or list a folder, of a machine or in storage')
    .usage('[options] [source] <path>')
    .argument('<source>', "a machine's, a job's or an artifact's id, or a name in storage")
    .argument('[path]', 'within the source; alone, under /workspace of a machine')
    .option('-m, --machine <machine>', MACHINE_HELP)
    .action(loadOnUse(async () => (await import('./commands/cat')).cat));
}

function addProviderCommands(program: Command): void {
  program
    .command('provider')
    .description('try out a cloud account')
    .command('smoke')
    .description(
      'rent the cheapest offer, check its GPUs, backstop, a job and a save, and delete it (this costs money)',
    )
    .argument('<name>', 'an enabled provider, such as lambda_labs')
    .option('-y, --yes', 'do not ask before renting')
    .option('--gpu <model>', 'rent the cheapest offer with this GPU, which also checks its driver')
    .option('--region <name>', 'rent in this region')
    .option('--project <id>', 'use this project, with the admin key')
    .action(async (name, options) => (await import('./commands/provider-smoke')).runSmoke(name, options));
}

function addServiceCommands(program: Command): void {
  program
    .command('dev')
    .description('run Temporal, a worker and the gateway on this computer')
    .action(async () => (await import('./commands/dev')).runDev());
  const service = addCommand(program, 'service', 'keep dev running through crashes and reboots');
  addCommand(service, 'install', "start it now and from now on, with this shell's settings").action(
    loadOnUse(async () => (await import('./commands/service')).installService),
  );
  addJsonCommand(service, 'status', 'say whether it runs, and what bills if it does not').action(
    loadOnUse(async () => (await import('./commands/service')).showServiceStatus),
  );
  addCommand(service, 'uninstall', 'stop it for good, and say what goes on billing').action(
    loadOnUse(async () => (await import('./commands/service')).uninstallService),
  );
  service
    .command('run <file>', { hidden: true })
    .action(async (file) => (await import('./commands/service')).runService(file));
  program
    .command('demo')
    .description('train on a local machine, and run a sweep that outlasts the loss of one')
    .action(async () => (await import('./commands/demo')).runDemo());
  program
    .command('gateway')
    .description('run the gateway alone, against any Temporal')
    .action(async () => (await import('./commands/gateway')).runGateway());
  program
    .command('worker')
    .description('run a worker alone, against any Temporal')
    .action(async () => (await import('./commands/worker')).runWorker());
}

function addToolCommands(program: Command): void {
  program
    .command('call')
    .description('call any tool and print its reply')
    .argument('<tool>', 'such as sandbox.list')
    .argument('[json]', 'its arguments, or - to read them from standard input', '{}')
    .option('--admin', ADMIN_HELP)
    .action(async (tool, json, options) => (await import('./commands/call')).runCall(tool, json, options));
  program
    .command('mcp')
    .description('serve the tools to an MCP client on standard input and output')
    .option('--admin', ADMIN_HELP)
    .action(async (options) => (await import('./commands/mcp')).runMcp(options));
}

/** Adds a command whose usage errors are one line, like all its other errors. */
function addCommand(parent: Command, usage: string, summary: string): Command {
  return parent
    .command(usage)
    .description(summary)
    .showHelpAfterError(false)
    .configureOutput({ outputError: (text, write) => write(formatUsageError(text)) });
}

function addJsonCommand(parent: Command, usage: string, summary: string): Command {
  return addCommand(parent, usage, summary).option('--json', 'print the result as JSON');
}

function formatUsageError(text: string): string {
  const sentence = text.replace(/^error: /, '').replace(/\.?\s*$/, '.');
  return `merv-sandboxes: ${toSafeLine(sentence)} See --help.\n`;
}

/** Makes an action that loads a command's code, runs it, and words whatever it throws for a person. */
function loadOnUse<Args extends unknown[]>(load: () => Promise<(...args: Args) => Promise<void>>) {
  return async (...args: Args): Promise<void> => {
    // A reader that has gone, such as `head`, ends the command as SIGPIPE would.
    process.stdout.on('error', () => exitInterrupted('SIGPIPE'));
    try {
      const command = await load();
      await command(...args);
    } catch (error) {
      throw new Error(explainError(error));
    } finally {
      stopProgress();
    }
  };
}
