// Loaded into every Node process under sbx, through NODE_OPTIONS.
'use strict';

const { env } = process;

if (/\/(npm|npx|pnpm|pnpx|yarn|yarnpkg|berry|corepack)(-cli|-\d[^/]*)?(\.[cm]?js)?$/.test(process.argv[1] || '')) {
  require('./package-manager.cjs');
}

// This reaches an install script even under a package manager that sbx does not know.
if (env.SBX_HOOKS_GUARDED && /^(pre|post)?(install|prepare)$/.test(env.npm_lifecycle_event || '')) {
  env.HUSKY = '0';
  env.SKIP_INSTALL_SIMPLE_GIT_HOOKS = '1';
}

// Before 22.21 and 24.0, fetch ignores the proxy variables. Nothing is loaded
// until the first call. Then fetch's default agent gets a connector that
// tunnels through the proxy; one that the program has set up is left alone.
const [major, minor] = process.versions.node.split('.').map(Number);
const builtIn = major >= 24 || (major === 22 && minor >= 21);
if (!builtIn && !process.versions.bun && env.NODE_USE_ENV_PROXY === '1' && env.https_proxy && typeof fetch === 'function') {
  const proxy = new URL(env.https_proxy);
  const direct = (env.no_proxy || '').split(',');
  const original = globalThis.fetch;
  let installed = false;

  const dial = (host, port, done) => {
    if (direct.includes(host)) {
      const socket = require('net').connect({ host, port, autoSelectFamily: true });
      socket.once('error', done).once('connect', () => done(null, socket.off('error', done)));
      return;
    }
    const path = `${host.includes(':') ? `[${host}]` : host}:${port}`;
    require('http')
      .request({ host: proxy.hostname.replace(/^\[|\]$/g, ''), port: proxy.port, method: 'CONNECT', path, headers: { host: path }, agent: false })
      .once('error', done)
      .once('connect', (response, socket, head) => {
        if (response.statusCode !== 200) {
          socket.destroy();
          done(new Error(`the sandbox's proxy answered ${response.statusCode} for ${path}`));
          return;
        }
        if (head.length > 0) socket.unshift(head);
        done(null, socket);
      })
      .end();
  };

  const connect = ({ hostname, port, protocol, servername }, done) => {
    const host = hostname.replace(/^\[|\]$/g, '');
    const secure = protocol === 'https:';
    dial(host, Number(port) || (secure ? 443 : 80), (error, socket) => {
      if (error) return done(error);
      socket.setNoDelay(true);
      if (!secure) return done(null, socket);
      const name = servername || (require('net').isIP(host) ? undefined : host);
      const tls = require('tls').connect({ socket, host, servername: name, ALPNProtocols: ['http/1.1'] });
      tls.once('error', done).once('secureConnect', () => done(null, tls.off('error', done)));
    });
  };

  const install = () => {
    void Response; // loads the implementation, which makes the default agent
    const key = Symbol.for('undici.globalDispatcher.1');
    const agent = globalThis[key];
    if (!agent || agent.constructor.name !== 'Agent') return;
    const options = agent[Object.getOwnPropertySymbols(agent).find((s) => s.description === 'options')];
    if (options && !options.connect) globalThis[key] = new agent.constructor({ ...options, connect });
  };

  globalThis.fetch = function fetch(input, init = undefined) {
    if (!installed) {
      installed = true;
      install();
    }
    return original(input, init);
  };
}
