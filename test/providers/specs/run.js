// Usage: npm run test:specs -- <folder with the vendors' OpenAPI documents>
const { existsSync } = require('node:fs');
const { resolve } = require('node:path');

const [folder] = process.argv.slice(2);
// npm runs scripts in the package's folder, not the caller's.
const path = resolve(process.env.INIT_CWD ?? '.', folder ?? '');
if (!folder || !existsSync(path)) {
  console.error(
    `${folder ? `There is no folder ${path}. ` : ''}Usage: npm run test:specs -- <folder of *.openapi.json>`,
  );
  process.exit(2);
}
process.env.MERV_SPECS_FOLDER = path;
require('jest').run(['--runInBand', '--testMatch', '**/test/providers/specs/*.check.ts']);
