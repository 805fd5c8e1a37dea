require('../cli/require-supported-node');

const { existsSync } = require('node:fs');
const { build, isBuilt } = require('./build');
const { exclusively } = require('./lock');
const { bin, fail } = require('./project');

/** npm runs this before it packs, and after it installs in a checkout. An install from a git URL does both. */
async function prepare() {
  if (process.env.MERV_SETTING_UP || isBuilt()) return;
  if (existsSync(bin('tsc'))) return exclusively(build);
  // An install without the development packages needs no build, but a package must not be made without dist/.
  if (['pack', 'publish'].includes(process.env.npm_command)) throw new Error('Run `npm run setup` first.');
}

prepare().catch(fail);
