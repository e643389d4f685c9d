// Loaded into npm, pnpm, Yarn and corepack under sbx, by preload.cjs.
'use strict';

const fs = require('fs');
const path = require('path');
const { ChildProcess } = require('child_process');

const { env } = process;
const program = path.basename(process.argv[1]) === 'corepack' ? process.argv[2] || '' : process.argv[1];
const isPnpm = /pnp[mx][^/]*$/.test(program);
const isYarn = /(yarn|berry)[^/]*$/.test(program);

// Install scripts go through sbx, which excuses a failure to set up git hooks.
// Yarn 2 and later start each command of a script, and the others one shell.
function interceptInstallScripts() {
  const { spawn } = ChildProcess.prototype;
  ChildProcess.prototype.spawn = function (options) {
    const has = (pattern) => (options.envPairs || []).some((pair) => pattern.test(pair));
    const installing = has(/^npm_lifecycle_event=((pre|post)?(install|prepare)|prepublish)$/) || (env.SBX_INSTALLING && has(/^npm_lifecycle_event=/));
    if (installing && has(/^SBX_BINARY=/) && (options.args[1] === '-c' || (isYarn && has(/^npm_config_user_agent=yarn\/(?!1\.)/)))) {
      options.args = [env.SBX_BINARY, '__sbx-install-script', options.file, ...options.args.slice(1)];
      options.file = env.SBX_BINARY;
    }
    return spawn.call(this, options);
  };
}

// Yarn gives up on a settings file that it can see and not read, which is how a
// hidden one looks on a host with no namespaces.
function overlookHiddenSettings() {
  for (const name of ['readFile', 'readFileSync']) {
    const read = fs[name];
    fs[name] = function (file, ...rest) {
      if (typeof file === 'string' && /\/\.yarnrc(\.yml)?$/.test(file)) {
        try {
          fs.accessSync(file, fs.constants.R_OK);
        } catch {
          file += '.absent';
        }
      }
      return read.call(this, file, ...rest);
    };
    for (const symbol of Object.getOwnPropertySymbols(read)) fs[name][symbol] = read[symbol];
  }
}

// None of these tools can read a second cache. So what the project's lock file
// names is linked or copied from the host's into the workspace's, whose content
// the tool checks as usual. A failure costs only a download.

function readLock(name) {
  for (let dir = process.cwd(); ; dir = path.dirname(dir)) {
    if (fs.existsSync(`${dir}/${name}`)) return fs.readFileSync(`${dir}/${name}`, 'utf8');
    if (dir === '/') return '';
  }
}

function bring(how, from, to, name) {
  if (fs.existsSync(`${to}/${name}`) || !fs.existsSync(`${from}/${name}`)) return;
  fs.mkdirSync(path.dirname(`${to}/${name}`), { recursive: true });
  fs.rmSync(`${to}/${name}`, { force: true }); // a link to what the host has since pruned
  how(`${from}/${name}`, `${to}/${name}`);
}

const hex = (integrity) => Buffer.from(integrity.slice(integrity.indexOf('-') + 1), 'base64').toString('hex');
const integrities = (lock) => (lock.match(/\bsha512-[A-Za-z0-9+/]{86}==/g) || []).map(hex);

function reuseNpm(host) {
  for (const sum of integrities(readLock('package-lock.json'))) {
    const name = `sha512/${sum.slice(0, 2)}/${sum.slice(2, 4)}/${sum.slice(4)}`;
    bring(fs.symlinkSync, host, `${env.npm_config_cache}/_cacache/content-v2`, name);
  }
}

// pnpm makes hard links to its store's files, so these are copies.
function reusePnpm(host) {
  const [from, to] = [`${host}/v10`, `${env.npm_config_store_dir}/v10`];
  const listings = {};
  for (const sum of integrities(readLock('pnpm-lock.yaml'))) {
    const dir = `index/${sum.slice(0, 2)}`;
    listings[dir] = listings[dir] || (fs.existsSync(`${from}/${dir}`) ? fs.readdirSync(`${from}/${dir}`) : []);
    for (const index of listings[dir].filter((name) => name.startsWith(sum.slice(2, 64)) && !fs.existsSync(`${to}/${dir}/${name}`))) {
      for (const { integrity, mode } of Object.values(JSON.parse(fs.readFileSync(`${from}/${dir}/${index}`, 'utf8')).files)) {
        bring(fs.copyFileSync, from, to, `files/${hex(integrity).slice(0, 2)}/${hex(integrity).slice(2)}${mode & 0o111 ? '-exec' : ''}`);
      }
      bring(fs.copyFileSync, from, to, `${dir}/${index}`);
    }
  }
}

function reuseYarnClassic(host) {
  const versions = new Set(Array.from(readLock('yarn.lock').matchAll(/^"?(@?[^@\s]+)@.*\r?\n {2}version "(.+)"/gm), ([, name, version]) => `npm-${name.replace('/', '-')}-${version}`));
  for (const name of fs.readdirSync(host)) {
    if (versions.has(name.replace(/(-[0-9a-f]{40})?(-integrity)?$/, ''))) bring(fs.symlinkSync, host, `${env.XDG_CACHE_HOME}/yarn/v6`, name);
  }
}

// Plug'n'Play takes a link to an archive for a directory, so these are copies.
function reuseYarnBerry(host) {
  const versions = new Set(Array.from(readLock('yarn.lock').matchAll(/^ {2}resolution: "(@?[^@]+)@npm:(.+)"/gm), ([, name, version]) => `${name.replace('/', '-')}-npm-${version}`));
  for (const name of fs.readdirSync(host)) {
    if (versions.has(name.replace(/-[0-9a-f]{10}-\w+\.zip$/, ''))) bring(fs.copyFileSync, host, `${env.YARN_GLOBAL_FOLDER}/cache`, name);
  }
}

// A script may have unset the variable that names the workspace's cache.
function reuse(how, host, cache) {
  try {
    if (host && cache) how(host);
  } catch {}
}

const words = process.argv.slice(2).filter((word) => !word.startsWith('-') && word !== program);
const installs = words.some((word) => /^(i|install|ci|clean-install|add|update|up|upgrade|fetch|dedupe|it|cit)$/.test(word));

if (env.SBX_HOOKS_GUARDED && fs.existsSync(env.SBX_BINARY || '')) interceptInstallScripts();

if (isPnpm) {
  // With no store that it can hard-link from, pnpm would make one in the project.
  env.npm_config_store_dir = env.npm_config_store_dir || env.pnpm_config_store_dir || '';
  if (installs) reuse(reusePnpm, env.SBX_HOST_PNPM, env.npm_config_store_dir);
} else if (isYarn) {
  overlookHiddenSettings();
  // Yarn 1 tries to make a global bin directory whenever it runs a script.
  if (env.YARN_GLOBAL_FOLDER && !env.npm_config_prefix && !env.PREFIX) {
    try {
      fs.mkdirSync(`${env.YARN_GLOBAL_FOLDER}/bin`, { recursive: true });
      env.npm_config_prefix = env.YARN_GLOBAL_FOLDER;
    } catch {} // the policy has named a folder that cannot be written
  }
  if (installs || words.length === 0) reuse(reuseYarnClassic, env.SBX_HOST_YARN, env.XDG_CACHE_HOME);
  reuse(reuseYarnBerry, env.SBX_HOST_YARN_BERRY, env.YARN_GLOBAL_FOLDER); // every command opens the archives
} else if (installs) {
  reuse(reuseNpm, env.SBX_HOST_NPM, env.npm_config_cache);
}
