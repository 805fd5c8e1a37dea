// Loading this file ends the process with one clear line if Node.js is too old. The command and `npm run setup` load
// it first. It is plain JavaScript with no imports, because it must run before the build, and on Node.js 12.

function readPackageJson() {
  try {
    return require('../package.json');
  } catch {
    // This file is one folder deeper once it is built.
    return require('../../package.json');
  }
}

/** Reads the two forms that `engines` uses: `^20.19` and `>=22.13`. The semver package is not installed yet at setup. */
function parseRange(text) {
  const [, operator, major, minor] = /^(\^|>=)(\d+)\.(\d+)$/.exec(text.trim());
  return { major: Number(major), minor: Number(minor), allowsLaterMajors: operator === '>=' };
}

function isInRange(version, range) {
  const [major, minor] = version.split('.').map(Number);
  if (major === range.major) return minor >= range.minor;
  return range.allowsLaterMajors && major > range.major;
}

function describeRange({ major, minor, allowsLaterMajors }) {
  return allowsLaterMajors ? `${major}.${minor} or later` : `${major}.${minor} or a later ${major}.x`;
}

const ranges = readPackageJson().engines.node.split('||').map(parseRange);
const running = process.versions.node;

if (!ranges.some((range) => isInRange(running, range))) {
  const supported = ranges.map(describeRange).join(', or ');
  console.error(`merv-sandboxes: Node.js ${running} is too old. Install Node.js ${supported}.`);
  process.exit(1);
}
