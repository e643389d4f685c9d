# A Node project: installs, tests and a dev server.
version: 1
filesystem:
  denyRead: [./.env]
network:
  allowedDomains:
    - npm.example.com # "sbx init --print" names your registry
  publish: [3000] # "npm start", for your browser
probes:
  - {read: ./.env, expect: deny}
  - {write: ./node_modules, expect: allow}
  - {connect: "example.org:443", expect: deny}
