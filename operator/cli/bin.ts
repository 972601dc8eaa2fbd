#!/usr/bin/env node
// This file must parse on old versions of Node, so it imports nothing until the version is known.
const [major = 0, minor = 0] = process.versions.node.split('.').map(Number);
// These are the releases that can move a socket between threads.
if (major > 26 || (major === 26 && minor >= 6) || (major === 24 && minor >= 20)) {
  void import('./program.ts').then(({ main }) => main());
} else {
  console.error(
    `sluice needs Node 26.6 or later, or Node 24 from 24.20 on, and this is Node ${process.versions.node} (${process.execPath}). Install a newer one from https://nodejs.org.`,
  );
  process.exitCode = 1;
}
