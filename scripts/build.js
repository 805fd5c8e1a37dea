const { createHash } = require('node:crypto');
const { chmodSync, cpSync, existsSync, readFileSync, rmSync, writeFileSync } = require('node:fs');
const { join } = require('node:path');
const { exclusively } = require('./lock');
const { bin, fail, filesIn, run, runSideBySide, sourceFolders } = require('./project');

/** Holds the fingerprint of the sources that dist/ was last built from. */
const STAMP = 'dist/.built';
const TYPESCRIPT = /\.tsx?$/;

const listSources = () => sourceFolders.flatMap(filesIn).sort();

function fingerprint() {
  const hash = createHash('sha256');
  for (const file of [...listSources(), 'package-lock.json', 'tsconfig.json', 'scripts/build.js']) {
    hash.update(`\0${file}\0`).update(readFileSync(file));
  }
  return hash.digest('hex');
}

function outputPaths(source) {
  const path = join('dist', source);
  if (!TYPESCRIPT.test(path)) return [path];
  return ['.js', '.js.map', '.d.ts'].map((extension) => path.replace(TYPESCRIPT, extension));
}

/** dist/ is updated in place, because a service may be running from it. */
function removeStaleOutputs() {
  const outputs = new Set(listSources().flatMap(outputPaths));
  for (const folder of sourceFolders) {
    for (const file of filesIn(join('dist', folder))) if (!outputs.has(file)) rmSync(file);
  }
}

async function emitProgram() {
  // Each file compiles alone, so this need not read the types of the cloud SDKs.
  await run(bin('tsc'), '--noCheck', '--noResolve', '--declaration', 'false');
  for (const file of listSources()) if (!TYPESCRIPT.test(file)) cpSync(file, join('dist', file));
  removeStaleOutputs();
  chmodSync('dist/cli/main.js', 0o755);
  await run(process.execPath, 'dist/worker/bundle.js');
}

const emitDeclarations = () => run(bin('tsc'), '--noCheck', '--emitDeclarationOnly');

const hasDeclarations = () => existsSync('dist/api/client.d.ts');

function isBuilt({ needsDeclarations }) {
  if (needsDeclarations && !hasDeclarations()) return false;
  return existsSync(STAMP) && readFileSync(STAMP, 'utf8') === fingerprint();
}

/** Declarations take most of a build's time, and only the package and the tests need them. Once there, they are kept current. */
async function build({ needsDeclarations }) {
  const withDeclarations = needsDeclarations || hasDeclarations();
  // Taken first, so that a file which is edited during the build makes the next setup build again.
  const builtFrom = fingerprint();
  rmSync(STAMP, { force: true });
  await runSideBySide([emitProgram(), withDeclarations && emitDeclarations()]);
  writeFileSync(STAMP, builtFrom);
}

module.exports = { build, isBuilt };

if (require.main === module) exclusively(() => build({ needsDeclarations: true })).catch(fail);
