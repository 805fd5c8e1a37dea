require('../cli/require-supported-node');

const { existsSync } = require('node:fs');
const { build, isBuilt } = require('./build');
const { exclusively } = require('./lock');
const { bin, fail } = require('./project');

/** npm runs this before it packs or links, and after it installs in a checkout. An install from a git URL does both. */
async function prepare() {
  if (process.env.MERV_SETTING_UP || isBuilt({ needsDeclarations: true })) return;
  if (existsSync(bin('tsc'))) {
    console.error('Building, with type declarations.');
    return exclusively(() => build({ needsDeclarations: true }));
  }
  // An install without the development packages needs no build, but a package must not be made without dist/.
  if (['pack', 'publish'].includes(process.env.npm_command)) throw new Error('Run `npm run setup` first.');
}

prepare().catch(fail);
