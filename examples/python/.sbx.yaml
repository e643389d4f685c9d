# A Python project with a virtual environment in .venv.
version: 1
filesystem:
  denyRead: [./.env]
network:
  allowedDomains:
    - index.example.com # "sbx init --print" names your index
    - files.example.com # and the host that it keeps its files on
commands:
  ask: [twine upload, uv publish]
probes:
  - {read: ./.env, expect: deny}
  - {read: ~/.pypirc, expect: deny}
  - {write: ./.venv, expect: allow}
