const { readFileSync } = require('node:fs');
const { ensurePrograms } = require('../dist/cli/programs');
const { bin, fail, filesIn, run, sourceFolders } = require('./project');
const { findPythonTool, pythonTools, shellcheck } = require('./test-programs');

function shellFiles() {
  const files = [...sourceFolders, 'scripts', 'test', '.ci'].flatMap(filesIn);
  const isShell = (file) =>
    file.endsWith('.sh') ||
    file.startsWith('machine/scripts/') ||
    /^#!.*\b(ba)?sh\b/.test(readFileSync(file, 'utf8').slice(0, 80));
  return ['temporal-dev.sh', ...files.filter(isShell)];
}

async function runQuickChecks() {
  await run(bin('biome'), 'check', '--error-on-warnings').catch(fail);
  await run('shellcheck', '--external-sources', '--source-path=SCRIPTDIR', ...shellFiles()).catch(fail);
  await run(bin('depcruise'), ...sourceFolders).catch(fail);
  await checkPython();
}

async function checkPython() {
  const client = 'clients/python';
  await run(findPythonTool('ruff'), 'check', '--no-cache', client).catch(fail);
  await run(findPythonTool('ruff'), 'format', '--no-cache', '--check', client).catch(fail);
  const folders = [`${client}/merv_sandboxes`, `${client}/tests`];
  await run(findPythonTool('mypy'), '--strict', '--cache-dir=.tools/mypy-cache', ...folders).catch(fail);
}

// Every check runs even when one fails. The type check takes longest, so it has a core to itself.
ensurePrograms({ also: [shellcheck, pythonTools] })
  .then(() => Promise.all([run(bin('tsc'), '--noEmit').catch(fail), runQuickChecks()]))
  .catch(fail);
