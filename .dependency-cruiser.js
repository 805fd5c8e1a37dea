const folders = require('./tsconfig.json').include;

const MESSAGES = 'workflows/messages\\.ts$';
/** These only compute. See `activities/task/turnover.ts`. */
const TASK_DECISIONS = 'workflows/task/(decide|steps)\\.ts$';

/** What each folder may import besides itself. */
const allowed = {
  contract: [],
  workflows: ['contract/(lease-state|backstop|market)\\.ts$'],
  providers: ['contract/'],
  machine: ['contract/'],
  store: ['contract/'],
  temporal: ['contract/', 'store/', MESSAGES],
  operations: ['contract/', 'providers/', 'machine/', 'store/', 'temporal/', MESSAGES],
  activities: ['operations/', 'contract/', 'providers/', 'machine/', 'store/', 'temporal/', MESSAGES, TASK_DECISIONS],
  worker: ['activities/', 'workflows/', 'contract/', 'temporal/'],
  api: ['operations/', 'contract/', 'providers/', 'machine/', 'store/'],
  cli: ['api/', 'worker/', 'contract/', 'providers/', 'machine/', 'store/', 'temporal/'],
};

/** The owner's own machines have no API but SSH. */
const OWN_MACHINES = '^providers/ssh/';
const SSH_CLIENT = 'machine/(ssh/connection|ssh/public-key|shell)\\.ts$';

/** Files that only compute and format. Tools and views may use them, and nothing else that lies below operations. */
const PURE_HELPERS = ['machine/shell\\.ts$', 'machine/files/paths\\.ts$', 'store/spend/(ledger|prices)\\.ts$'];

const rule = (name, from, targets, more) => ({
  name: `${name}-imports`,
  severity: 'error',
  from,
  to: { path: `^(${[...folders, 'test', 'scripts'].join('|')})/`, pathNot: `^(${targets.join('|')})`, ...more },
});

/** These may also import types from any folder. */
const seesTypes = ['workflows', 'api', 'cli'];

module.exports = {
  forbidden: [
    ...Object.entries(allowed).map(([folder, targets]) =>
      rule(
        folder,
        { path: `^${folder}/`, pathNot: OWN_MACHINES },
        [`${folder}/`, ...targets],
        seesTypes.includes(folder) && { dependencyTypesNot: ['type-only'] },
      ),
    ),
    rule('tools-and-views', { path: '^api/(tools|views)/' }, ['api/', 'operations/', 'contract/', ...PURE_HELPERS], {
      dependencyTypesNot: ['type-only'],
    }),
    rule('ssh-provider', { path: OWN_MACHINES }, ['providers/', ...allowed.providers, SSH_CLIENT]),
    {
      name: 'workflows-do-no-io',
      comment: 'The bundle is loaded once for each cached workflow, and must be deterministic.',
      severity: 'error',
      from: { path: '^workflows/' },
      to: {
        pathNot: [`^(${folders.join('|')})/`, 'node_modules/@temporalio/(workflow|common)/'],
        dependencyTypesNot: ['type-only'],
      },
    },
  ],
  options: {
    doNotFollow: { path: 'node_modules' },
    tsPreCompilationDeps: true,
    enhancedResolveOptions: { exportsFields: ['exports'], conditionNames: ['require', 'node', 'default'] },
  },
};
