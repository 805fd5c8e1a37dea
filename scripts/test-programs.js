const { realpathSync, writeFileSync } = require('node:fs');
const { dirname, join } = require('node:path');
const which = require('which');
const { ensurePrograms } = require('../dist/cli/programs');
const { unpackDebian } = require('../dist/cli/programs/debian');
const { run } = require('../dist/cli/programs/program');

// The programs that only the tests and checks need. Each is a `Program` of cli/programs.

const packaged = (name) => ({ name, conda: name, debian: name });

const shellcheck = packaged('shellcheck');

const moto = {
  name: 'moto_server',
  conda: 'moto',
  alone: true,
  byHand: "pipx install 'moto[server]'",
  async install(dir) {
    await run('python3', ['-m', 'venv', dir]);
    await run(join(dir, 'bin/pip'), ['install', '--quiet', 'moto[server]']);
    return join(dir, 'bin/moto_server');
  },
};

// One environment checks, builds and runs the Python client. It has a name of its own, so that the user's pip is not taken
// for it. The checkers are pinned, because a new release of either can find fault with the same code.
const PYTHON_PACKAGES = ['ruff==0.16.9', 'mypy==2.3.0', 'flit-core'];
const pythonTools = {
  name: 'python-client-pip',
  conda: ['pip', ...PYTHON_PACKAGES],
  condaCommand: 'pip',
  alone: true,
  byHand: 'install Python 3.10 or later, with its venv module',
  async install(dir) {
    await run('python3', ['-m', 'venv', dir]);
    await run(join(dir, 'bin/pip'), ['install', '--quiet', ...PYTHON_PACKAGES]);
    return join(dir, 'bin/pip');
  },
};

/** The path of python, pip, ruff or mypy in that environment. */
const findPythonTool = (name) => join(dirname(realpathSync(which.sync(pythonTools.name))), name);

// The tests take initdb and pg_dump from the folder that really holds postgres, so that their versions agree.
const postgres = {
  name: 'postgres',
  conda: 'postgresql',
  alone: true,
  byHand: 'install PostgreSQL 15 or later, and put the folder that holds postgres on the PATH',
};

const seaweed = {
  name: 'weed',
  conda: 'seaweedfs',
  alone: true,
  byHand: 'install SeaweedFS, and put weed on the PATH',
};

// uutils' coreutils as one program. Ubuntu has them in place of GNU's from 25.10 on, so the runner must work with both.
const uutils = { name: 'coreutils', debian: 'rust-coreutils' };

const POM = `<project>
  <modelVersion>4.0.0</modelVersion>
  <groupId>local</groupId><artifactId>time-skipping</artifactId><version>1</version>
  <dependencies><dependency>
    <groupId>io.temporal</groupId><artifactId>temporal-test-server</artifactId><version>1.38.0</version>
  </dependency></dependencies>
</project>
`;

// The SDK stops the process that it started, so that must be Java itself. A server this short-lived starts sooner
// with the quick compiler alone.
const LAUNCHER = `#!/bin/sh
exec java -XX:TieredStopAtLevel=1 -XX:+UseSerialGC -cp "$(dirname "$(readlink -f "$0")")/lib/*" \\
  io.temporal.testserver.TestServer "$@"
`;

const timeSkippingServer = {
  name: 'temporal-test-server',
  byHand: 'mvn dependency:get -Dartifact=io.temporal:temporal-test-server:1.38.0',
  async install(dir) {
    writeFileSync(join(dir, 'pom.xml'), POM);
    const goal = 'org.apache.maven.plugins:maven-dependency-plugin:3.6.1:copy-dependencies';
    await run('mvn', ['--quiet', '--batch-mode', goal, '-DoutputDirectory=lib'], dir);
    writeFileSync(join(dir, 'start'), LAUNCHER, { mode: 0o755 });
    return join(dir, 'start');
  },
};

// Debian's own launcher has the system's paths written into it.
const CHROMIUM_LAUNCHER = `#!/bin/sh
root=$(dirname "$(readlink -f "$0")")
for lib in "$root"/lib/*-linux-* "$root"/usr/lib/*-linux-* "$root"/usr/lib/*-linux-*/pulseaudio; do
  LD_LIBRARY_PATH=\${LD_LIBRARY_PATH:+$LD_LIBRARY_PATH:}$lib
done
export LD_LIBRARY_PATH FONTCONFIG_FILE="$root/fonts.conf"
exec "$root/usr/lib/chromium/chromium" "$@"
`;

const FONTS = `<fontconfig>
  <include ignore_missing="yes">/etc/fonts/fonts.conf</include>
  <dir prefix="relative">usr/share/fonts</dir>
  <cachedir prefix="relative">font-cache</cachedir>
</fontconfig>
`;

const chromium = {
  name: 'chromium',
  byHand: process.platform === 'darwin' ? 'brew install --cask chromium' : 'sudo apt-get install chromium',
  async install(dir) {
    await unpackDebian([{ name: 'chromium', debian: 'chromium' }], dir);
    writeFileSync(join(dir, 'fonts.conf'), FONTS);
    writeFileSync(join(dir, 'start'), CHROMIUM_LAUNCHER, { mode: 0o755 });
    await run(join(dir, 'start'), ['--version']);
    return join(dir, 'start');
  },
};

/** The newest major that conda-forge has an LTS release of. Node.js names a new one each October. */
const NEWEST_LTS = 24;

// It has a name of its own, so that it neither hides the user's `node` nor is taken for installed because of it.
const ltsNode = {
  name: `node${NEWEST_LTS}`,
  conda: `nodejs=${NEWEST_LTS}`,
  condaCommand: 'node',
  alone: true,
  byHand: `install Node.js ${NEWEST_LTS}, and put a link to its node on the PATH as node${NEWEST_LTS}`,
};

/** Gives the real path of that Node.js's `node`, which has its own `npm` beside it. */
async function ensureLtsNode() {
  await ensurePrograms({ also: [ltsNode] });
  const node = realpathSync(which.sync(ltsNode.name));
  const ltsName = await run(node, ['--print', 'process.release.lts ?? ""']);
  if (!ltsName.trim()) throw new Error(`${node} is not an LTS release of Node.js.`);
  return node;
}

const testPrograms = [
  shellcheck,
  packaged('curl'),
  packaged('openssl'),
  moto,
  pythonTools,
  postgres,
  seaweed,
  chromium,
  uutils,
  ltsNode,
];

async function ensureTestPrograms() {
  await ensurePrograms({ also: testPrograms });
  // Without Java and Maven, or if Maven fails, the SDK downloads the time-skipping server when a test first needs it.
  const hasMaven = ['java', 'mvn'].every((name) => which.sync(name, { nothrow: true }));
  if (!hasMaven) return;
  await ensurePrograms({ also: [timeSkippingServer] }).catch((error) => console.error(error.message));
}

module.exports = { ensureLtsNode, ensureTestPrograms, findPythonTool, ltsNode, pythonTools, shellcheck };
